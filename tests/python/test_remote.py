"""`--device`, through a real sshd and through a stand-in for adb."""

import json
import os
import platform
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew
from boards import AdbBoard, SshBoard, script, sshd, wait_for
from decoders import Decoder
from exit_codes import DEVICE, INPUT, UNSUPPORTED, USAGE
from models import Graph
from oracle import assert_close, noise, reference, weights
from profiling import SHAPE, network, read_profile


@pytest.fixture(scope="module")
def ssh_server(tmp_path_factory):
    keys = tmp_path_factory.mktemp("sshd")
    with sshd(keys) as port:
        yield keys, port


@pytest.fixture
def ssh(cli, ssh_server, tmp_path):
    return SshBoard(cli, tmp_path / "ssh", *ssh_server)


@pytest.fixture
def adb(cli, tmp_path):
    return AdbBoard(cli, tmp_path / "adb")


@pytest.fixture(params=["ssh", "adb"])
def board(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def model(tmp_path):
    return network(tmp_path / "model.onnx")


def heavy_model(path, seed=0):
    """It has 4 MB of weights, and an input of 128 KB."""
    g = Graph(x=(32, 1024))
    return g.save(path, g("MatMul", "x", weights(seed, 1024, 1024)))


@pytest.fixture
def heavy(tmp_path):
    return heavy_model(tmp_path / "heavy.onnx")


def assert_computes(board, model, *flags, shape=SHAPE, source=None, **variables):
    """Returns what went to standard error."""
    x = noise(0, *shape)
    outputs, stderr = board.run(model, x, *flags, **variables)
    assert_close(outputs, reference(source or model, {"x": x}))
    return stderr


def start(board, cli_path, *args, **variables):
    """In a process group of its own, as a shell starts a command."""
    command = [str(word) for word in (cli_path, *args, "--device", board.address)]
    env = board.env | {name: str(value) for name, value in variables.items()}
    return subprocess.Popen(
        command, env=env, stderr=subprocess.PIPE, text=True, start_new_session=True
    )


def start_long_run(board, cli_path, model):
    command = start(board, cli_path, "bench", model, "--runs", 10_000_000, "--threads", 1)
    wait_for(lambda: len(board.files()) == 2)
    return command


def test_run_gives_outputs_and_a_profile_whatever_the_names(board, tmp_path):
    model = network(tmp_path / 'it\'s $(touch pwned); `a` "b".onnx')
    place = tmp_path / "a place's $HOME *"
    stderr = assert_computes(board, model, "--profile", "--runs", 3, EDGEWISE_DEVICE_DIR=place)
    assert "sending the runner: 100%" in stderr
    assert f"sending {model}: 100%" in stderr
    profile = read_profile(board.root / "out")
    assert (profile["model"], profile["plans"][0]["runs"]) == (str(model), 3)
    board.cache = place
    assert board.folder.stat().st_mode & 0o777 == 0o700
    assert len(board.files()) == 1
    board.assert_tidy()


def test_a_second_bench_sends_under_100_kb(board, heavy):
    board.count_bytes()
    first = board.json("bench", heavy, "--runs", 3)
    assert board.bytes_received() >= first["bytes_sent"] > 4_000_000
    second = board.json("bench", heavy, "--runs", 3)
    assert second["bytes_sent"] <= board.bytes_received() < 100_000
    assert (second["device"], second["latency_ms"]["count"]) == (board.address, 3)
    assert second["peak_rss_bytes"] > 4_000_000


def test_compare_sends_each_model_once(ssh, model, tmp_path):
    other = network(tmp_path / "other.onnx", seed=1)
    same = ssh.json("compare", model, model, "--as-written-side", "b", "--seconds", 0.1)
    assert same["outputs"]["status"] == "agree"
    stderr = ssh("compare", model, other, "--seconds", 0.1, code=INPUT).stderr
    assert "the outputs disagree" in stderr
    assert [line.split()[2] for line in stderr.splitlines() if "sending" in line] == [f"{other}:"]


def test_tuning_times_there_and_sends_the_weights_once(ssh, tmp_path):
    g, y = Graph(x=(1, 128, 6, 6)), "x"
    for i in range(3):
        y = g("Relu", g("Conv", y, weights(i, 128, 128, 1, 1)))
    model, output = g.save(tmp_path / "m.onnx", y), tmp_path / "m.ewm"
    ssh("devices")
    ssh.count_bytes()
    assert "ran out" not in ssh("compile", model, "-o", output, "--tune").stderr
    # Whole plans are timed in 14 variants, which have at most two packings.
    assert model.stat().st_size < ssh.bytes_received() < 2 * model.stat().st_size + 100_000
    (cache,) = ssh.root.glob("laptop-cache/edgewise/*.json")
    assert ssh.address in cache.read_text()
    assert any(step["measured"] for step in ew.Session(output).plan()["steps"])
    assert_computes(ssh, output, shape=(1, 128, 6, 6), source=model)
    assert ssh.files()[0].read_bytes() == output.read_bytes()
    ssh.assert_tidy()


def test_phones_at_one_address_keep_their_own_timings(adb, model, tmp_path):
    for phone in ("Phone 1", "Phone 2"):
        adb.claim_model(phone)
        adb("compile", model, "-o", tmp_path / "m.ewm", "--tune", "--tune-seconds", 1)
    caches = "".join(path.read_text() for path in adb.root.glob("laptop-cache/edgewise/*.json"))
    assert ("in Phone 1 at" in caches, "in Phone 2 at" in caches) == (True, True)


def test_a_model_with_open_sizes_is_tuned_and_stays_open(adb, tmp_path):
    model, output = network(tmp_path / "m.onnx", (1, 16, "h", "w")), tmp_path / "m.ewm"
    adb("compile", model, "-o", output, "--tune", "--tune-seconds", 2, "--shape", "1,16,4..9,4..9")
    assert_computes(adb, output, shape=(1, 16, 5, 7), source=model)
    assert "sending" not in assert_computes(adb, output, shape=(1, 16, 9, 4), source=model)


def test_the_plan_is_for_the_devices_processor(adb, model, cli, tmp_path):
    lesser = {"EDGEWISE_DEVICE_PREFIX": "with-portable"}
    script(adb.root / "bin/with-portable", 'EDGEWISE_CPU=portable exec "$@"')
    adb("compile", model, "-o", tmp_path / "m.ewm", **lesser)
    cli("compile", model, "-o", tmp_path / "portable.ewm", "--cpu", "portable")
    assert (tmp_path / "m.ewm").read_bytes() == (tmp_path / "portable.ewm").read_bytes()

    foreign = "avx2" if platform.machine() == "aarch64" else "neon"
    cli("compile", model, "-o", tmp_path / "foreign.ewm", "--cpu", foreign)
    assert "has no plan for adb://" in assert_computes(adb, tmp_path / "foreign.ewm", source=model)
    assert "cannot run" in adb("bench", model, "--cpu", foreign, code=UNSUPPORTED).stderr


def test_sizes_that_need_their_own_plans_get_them(ssh, tmp_path):
    g = Graph(x=("n", "n"))
    model = g.save(tmp_path / "m.onnx", g("Add", "x", g("EyeLike", "x"), name="y"))
    inputs = [noise(n, n, n) for n in (3, 5, 3)]
    for i, x in enumerate(inputs):
        np.save(tmp_path / f"{i}.npy", x)
    (tmp_path / "list.txt").write_text("".join(f"{tmp_path}/{i}.npy\n" for i in range(3)))
    flags = "--input-list", tmp_path / "list.txt"
    ssh("run", model, *flags, "--output-dir", tmp_path / "out", "--output-format", "npy")
    for i, x in enumerate(inputs):
        assert_close({"y": np.load(tmp_path / f"out/Result_{i}/y.npy")}, reference(model, {"x": x}))
    assert ssh.json("bench", model, *flags, "--runs", 3)["latency_ms"]["count"] == 3


def test_a_language_model_generates_and_is_timed(ssh, tmp_path):
    folder = Decoder(tied=False).save(tmp_path)
    generator = ew.Generator(folder)
    flags = "--prompt", "An object", "--temperature", 0.9, "--seed", 3
    assert ssh.json("generate", folder, *flags)["text"] == "".join(
        generator.generate("An object", 64, 0.9, seed=3)
    )
    chat = "".join(generator.chat([{"role": "user", "content": "Hi"}]))
    assert ssh.json("generate", folder, "--chat", "--prompt", "Hi")["text"] == chat
    timed = ssh.json(
        "bench", folder, "--prefill", 8, "--decode", 4, "--profile", tmp_path / "p.json"
    )
    assert timed["decode_tokens_per_second"] > 0
    assert timed["bytes_sent"] < 100_000
    stderr = ssh("generate", folder, *flags, "--context", 9_999_999, code=INPUT).stderr
    assert f"{folder}: the context must be" in stderr
    assert json.loads((tmp_path / "p.decode.json").read_text())["model"] == str(folder)


def test_evaluate_runs_the_other_model_there(ssh, model, cli, tmp_path):
    other = network(tmp_path / "other.onnx", seed=1)
    (tmp_path / "samples").mkdir()
    for i in range(3):
        np.save(tmp_path / f"samples/{i}.npy", noise(i, *SHAPE))
    arguments = "evaluate", model, other, "--input-list", tmp_path / "samples"
    assert (
        ssh.json(*arguments)["outputs"] == json.loads(cli(*arguments, "--json").stdout)["outputs"]
    )
    assert len(ssh.files()) == 1


def test_python_takes_a_device(ssh, model, cli_path, monkeypatch, tmp_path):
    for name, value in (ssh.env | {"EDGEWISE_RUNNERS": str(cli_path.parent / "runners")}).items():
        monkeypatch.setenv(name, value)
    assert "edgewise-runner" in ew.devices(ssh.address)[0].detail
    ew.compile(model, tmp_path / "m.ewm", device=ssh.address, mean=0.5)
    session = ew.Session(tmp_path / "m.ewm", threads=1, profile=True, device=ssh.address)
    assert (session.threads, session.inputs[0].shape) == (1, SHAPE)
    assert session.image_settings == ew.Session(tmp_path / "m.ewm").image_settings
    with pytest.raises(ew.InputError, match="'x'"):
        session.run({"x": noise(0, 2)})
    inputs = {"x": noise(0, *SHAPE)}
    assert_close(session.run(inputs), reference(model, inputs))
    assert session.profile()["plans"][0]["plan"]["steps"] == session.plan()["steps"]
    assert len(ssh.runners()) == 1
    del session
    ssh.assert_tidy()
    assert ew.evaluate(model, model, [inputs], device=ssh.address)["samples"] == 1
    # Without a rank, nothing can be compiled before the inputs come.
    g = Graph(x=(1,))
    g.inputs[0].type.tensor_type.ClearField("shape")
    rankless = g.save(tmp_path / "rankless.onnx", g("Relu", "x"))
    assert_close(ew.Session(rankless, device=ssh.address).run(inputs), reference(rankless, inputs))


def test_the_runners_errors_keep_their_kind(adb, tmp_path):
    g = Graph(x=(np.int64, (1,)))
    model = g.save(tmp_path / "m.onnx", g("Gather", noise(0, 4), "x"))
    np.save(tmp_path / "x.npy", np.int64([9]))
    stderr = adb("run", model, "--input", tmp_path / "x.npy", code=INPUT).stderr
    assert "adb://: node 'gather_0': index 9" in stderr


def test_devices_tells_which_runtimes_the_runner_has(adb, model, cli_path, tmp_path):
    name = f"edgewise-runner-{platform.machine()}"
    (tmp_path / "runners").mkdir()
    (tmp_path / f"runners/{name}-gnu").write_text("#!/bin/sh\necho 'no GLIBC_2.99' >&2; exit 1")
    runners = {"EDGEWISE_RUNNERS": tmp_path / "runners"}
    assert "no GLIBC_2.99" in adb("devices", code=DEVICE, **runners).stderr

    (tmp_path / f"runners/{name}-static").symlink_to(cli_path.parent / f"runners/{name}-gnu")
    script(adb.root / "bin/no-gpu", 'EDGEWISE_OPENCL_LIBRARY=none exec "$@"')
    runners["EDGEWISE_DEVICE_PREFIX"] = "no-gpu"
    cpu, gpu, *_ = adb.json("devices", **runners)["devices"]
    assert (cpu["name"], cpu["family"]) == (ew.devices()[0].name, ew.devices()[0].family)
    assert f"{name}-static" in cpu["detail"]
    assert not gpu["available"]
    assert "cannot load a driver" in gpu["detail"]
    assert "cannot load a driver" in assert_computes(adb, model, "--runtime", "gpu,cpu", **runners)
    assert "add 'cpu'" in adb("bench", model, "--runtime", "gpu", code=DEVICE, **runners).stderr


def test_damaged_files_are_sent_again(adb, heavy):
    assert_computes(adb, heavy, shape=(32, 1024))
    (runner,), (container, inputs) = adb.files("runner-*"), adb.files()
    whole = {path: path.read_bytes() for path in (runner, container, inputs)}
    for damage in (lambda b: b[: len(b) // 2], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]):
        for path, contents in whole.items():
            path.write_bytes(damage(contents))
        assert_computes(adb, heavy, shape=(32, 1024))
        assert all(path.read_bytes() == contents for path, contents in whole.items())


def test_the_folder_keeps_to_its_limit(ssh, tmp_path):
    models = [heavy_model(tmp_path / f"{seed}.onnx", seed) for seed in range(3)]
    limit = {"EDGEWISE_DEVICE_CACHE_MB": 0}
    assert_computes(ssh, models[0], shape=(32, 1024), **limit)
    assert ssh.files() == []
    (runner,) = ssh.files("*")
    limit["EDGEWISE_DEVICE_CACHE_MB"] = runner.stat().st_size // 10**6 + 10  # For two models.
    sent = [
        ssh.json("bench", models[i], "--runs", 1, **limit)["bytes_sent"] for i in (0, 1, 0, 2, 0)
    ]
    assert [count > 4_000_000 for count in sent] == [True, True, False, True, False]
    assert sum(path.stat().st_size for path in ssh.files("*")) <= 10**6 * max(limit.values())


def test_inputs_give_way_before_models(adb, heavy, model):
    assert_computes(adb, model)
    (small,) = adb.files()[:1]
    assert_computes(adb, heavy, shape=(32, 1024))
    (sample,) = (path for path in adb.files() if 128 << 10 <= path.stat().st_size < 130 << 10)
    assert sample.stat().st_mtime < small.stat().st_mtime


def test_the_runner_serves_in_no_other_folder(cli_path, tmp_path):
    command = [cli_path.parent / "edgewise-runner", "--serve", "binary"]
    result = subprocess.run(command, cwd=tmp_path, input=b"", capture_output=True, timeout=30)
    assert (result.returncode, b"only in the folder" in result.stderr) == (1, True)


def test_a_folder_that_is_a_link_is_refused(adb, tmp_path):
    adb.folder.symlink_to(tmp_path)
    assert "is a link or another user's" in adb("devices", code=DEVICE).stderr


@pytest.mark.parametrize(
    ("address", "devices", "cure"),
    [
        ("adb://", "", "turn on USB debugging"),
        ("adb://", "a=device,b=device", "adb://SERIAL"),
        ("adb://b", "a=device,b=unauthorized", "unlock it"),
        ("adb://", "a=offline", "connect it again"),
        ("adb://c", "a=device", "`adb devices` lists"),
    ],
)
def test_a_phone_that_is_not_ready_gets_its_cure(adb, address, devices, cure):
    adb.address = address
    assert cure in adb("devices", code=DEVICE, ADB_DEVICES=devices).stderr


def test_ssh_keeps_its_checks(ssh, ssh_server):
    keys, port = ssh_server
    (ssh.root / "wrong").write_text(f"[127.0.0.1]:{port} {(keys / 'user.pub').read_text()}")
    for known in ("wrong", "empty"):
        ssh.use_ssh("-o", f"UserKnownHostsFile={ssh.root / known}")
        assert "check the host's key" in ssh("devices", code=DEVICE).stderr
    ssh.use_ssh("-o", "PubkeyAuthentication=no")
    assert "give it your key" in ssh("devices", code=DEVICE).stderr
    assert not ssh.folder.exists()


def test_what_cannot_work_is_refused(adb, model):
    assert "install Android's platform tools" in adb("devices", code=DEVICE, PATH=adb.root).stderr
    adb("devices", code=INPUT, EDGEWISE_DEVICE_CACHE_MB="2G")
    adb("bench", model, "--cache-dir", adb.root, code=USAGE)
    adb.claim_to_be("Linux", "armv7l")
    assert "'Linux armv7l'" in adb("devices", code=UNSUPPORTED).stderr
    adb.claim_to_be("Linux", "x86_64" if platform.machine() == "aarch64" else "aarch64")
    assert "EDGEWISE_RUNNERS" in adb("devices", code=DEVICE).stderr
    adb.address = "adb://-a"
    assert "cannot begin with '-'" in adb("devices", code=INPUT).stderr


def test_a_full_disk_leaves_no_part_of_a_file(ssh, heavy):
    with (ssh.root / "login").open("a") as login:
        login.write("trap '' XFSZ; ulimit -f 1000\n")
    assert "could not be put on the device" in ssh("devices", code=DEVICE).stderr
    assert ssh.files("*") == []
    (ssh.root / "login").write_text(f"export HOME={ssh.root}/home")
    limit = {"EDGEWISE_DEVICE_PREFIX": "prlimit --fsize=1000000"}
    assert "disk is full" in ssh("bench", heavy, code=DEVICE, **limit).stderr
    assert ssh.files() == []
    ssh.assert_tidy()


def test_a_dropped_link_leaves_no_part_of_a_file(adb, heavy):
    for whole_files in (0, 1):  # First within the runner, and then within the model.
        assert "the link was lost" in adb("bench", heavy, code=DEVICE, ADB_CUT=10**6).stderr
        adb.assert_tidy()
        assert len(adb.files("*")) == whole_files
        adb("devices")


def test_ctrl_c_stops_a_send(adb, heavy, cli_path):
    adb("devices")
    (adb.root / "received").unlink()
    with start(adb, cli_path, "bench", heavy, ADB_STALL=10**6) as command:
        wait_for(lambda: adb.bytes_received() > 10**6)
        command.send_signal(signal.SIGINT)
        assert "interrupted" in command.communicate(timeout=20)[1]
    assert command.returncode == -signal.SIGINT
    adb.assert_tidy()
    assert adb.files() == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_runner_ends_with_the_command(board, heavy, cli_path, number):
    with start_long_run(board, cli_path, heavy) as command:
        assert len(board.runners()) == 1
        os.killpg(command.pid, number)
        stderr = command.communicate(timeout=20)[1]
    assert ("interrupted" in stderr, "error" in stderr) == (number == signal.SIGINT, False)
    board.assert_tidy()


def test_a_killed_runner_is_told_of(ssh, heavy, cli_path):
    with start_long_run(ssh, cli_path, heavy) as command:
        os.kill(*ssh.runners(), signal.SIGKILL)
        assert "out of memory" in command.communicate(timeout=20)[1]
    assert command.returncode == DEVICE


slow = pytest.mark.skipif(
    "EDGEWISE_CROSS_RUNNERS" not in os.environ, reason="`.ci/full devices` runs it"
)


@slow
def test_a_long_run_is_no_silence_but_a_frozen_device_is(ssh, heavy, cli_path):
    with start_long_run(ssh, cli_path, heavy) as command:
        with pytest.raises(subprocess.TimeoutExpired):
            command.wait(35)
        (runner,) = ssh.runners()
        os.kill(runner, signal.SIGSTOP)
        try:
            assert "silent for 30 seconds" in command.communicate(timeout=60)[1]
        finally:
            os.kill(runner, signal.SIGCONT)
    ssh.assert_tidy()


@slow
def test_the_devices_gpu_runs_and_is_tuned(ssh, model, tmp_path):
    flags = "--runtime", "gpu,cpu"
    ssh("compile", model, "-o", tmp_path / "m.ewm", *flags, "--tune", "--tune-seconds", 20)
    gpu = next(each for each in ssh.json("devices")["devices"] if each["runtime"] == "gpu")
    assert any(gpu["name"] in file.read_text() for file in ssh.root.glob("laptop-cache/*/*.json"))
    assert_computes(
        ssh, tmp_path / "m.ewm", "--profile", "--gpu-precision", "float32", source=model
    )
    assert "gpu" in json.dumps(read_profile(ssh.root / "out"))
    assert list(ssh.folder.glob("programs/**/*"))


@slow
@pytest.mark.parametrize("runner", ["aarch64-gnu", "aarch64-static", "x86_64-gnu", "x86_64-static"])
def test_each_shipped_runner_serves(board, runner, model, tmp_path):
    name, architecture = f"edgewise-runner-{runner}", runner.split("-")[0]
    (tmp_path / "runners").mkdir()
    (tmp_path / "runners" / name).symlink_to(
        Path(os.environ["EDGEWISE_CROSS_RUNNERS"], name).resolve()
    )
    board.env["EDGEWISE_RUNNERS"] = str(tmp_path / "runners")
    board.claim_to_be("Linux", architecture)
    if architecture == "aarch64":
        qemu = "/usr/bin/qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu"
        board.env["EDGEWISE_DEVICE_PREFIX"] = qemu
    cpu = board.json("devices")["devices"][0]
    assert name in cpu["detail"]
    assert (cpu["family"] == "neon-dotprod") == (architecture == "aarch64")

    assert_computes(board, model, "--profile", "--runs", 2)
    assert board.json("bench", model, "--runs", 2)["bytes_sent"] < 100_000
    compared = board.json("compare", model, model, "--as-written-side", "b", "--seconds", 0.1)
    assert compared["outputs"]["status"] == "agree"
    board("compile", model, "-o", tmp_path / "m.ewm", "--tune", "--tune-seconds", 10)
    assert "no plan" not in assert_computes(board, tmp_path / "m.ewm", "--profile", source=model)
    assert '"measured": true' in json.dumps(read_profile(board.root / "out"))
    folder = Decoder(tied=False).save(tmp_path)
    text = board.json("generate", folder, "--prompt", "An object", "--max-tokens", 4)["text"]
    assert text == "".join(ew.Generator(folder).generate("An object", 4))
    board.assert_tidy()
