"""Stands in for `adb shell -T`, with Android's shell and tools, mksh and toybox, on this machine.

It chooses a device as adb does, joins its arguments without quoting them, keeps the error stream
apart and returns the exit status. It also translates bytes, as adb does on Windows. These variables
set it up:

    ADB_DEVICES  Such as "phone=device,tablet=unauthorized".
    ADB_ROOT     The device's folder, with its tools in bin. The bytes that it gets are counted in
                 the file "received".
    ADB_CUT      The link breaks after this many bytes.
    ADB_STALL    The link takes no more after this many bytes.
"""

import math
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress


def check_device(serial):
    devices = dict(each.split("=") for each in os.environ["ADB_DEVICES"].split(",") if each)
    if serial and serial not in devices:
        sys.exit(f"adb: device '{serial}' not found")
    if not serial and len(devices) != 1:
        sys.exit(
            f"adb: {'more than one device/emulator' if devices else 'no devices/emulators found'}"
        )
    state = devices[serial or next(iter(devices))]
    if state != "device":
        sys.exit(f"adb: device {state}.")


def carry_input(link, root):
    count = 0
    with suppress(OSError), open(f"{root}/received", "w") as counter:
        while data := os.read(0, 1 << 16):
            data, end_of_file, _ = data.replace(b"\r\n", b"\n").partition(b"\x1a")
            count += len(data)
            os.pwrite(counter.fileno(), str(count).encode(), 0)
            if count > float(os.environ.get("ADB_CUT", math.inf)):
                os._exit(255)
            if count > float(os.environ.get("ADB_STALL", math.inf)):
                return
            link.sendall(data)
            if end_of_file:
                break
        link.shutdown(socket.SHUT_WR)


def main(words):
    serial = os.environ.get("ANDROID_SERIAL")
    if words[0] == "-s":
        serial, words = words[1], words[2:]
    if words[:2] != ["shell", "-T"]:
        sys.exit(f"adb: the stand-in does not know {words}")
    check_device(serial)
    root = os.environ["ADB_ROOT"]
    ours, theirs = socket.socketpair()
    shell = subprocess.Popen(
        [f"{root}/bin/sh", "-c", " ".join(words[2:])],
        stdin=theirs,
        stdout=theirs,
        cwd=root,
        env={"PATH": f"{root}/bin", "TMPDIR": f"{root}/data/local/tmp", "HOME": "/nonexistent"},
        start_new_session=True,  # Ctrl-C on the laptop does not reach a device.
    )
    theirs.close()
    threading.Thread(target=carry_input, args=(ours, root), daemon=True).start()
    with suppress(OSError):
        while data := ours.recv(1 << 16):
            sys.stdout.buffer.write(data.replace(b"\n", b"\r\n"))
            sys.stdout.buffer.flush()
    status = shell.wait()
    os._exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main(sys.argv[1:])
