"""Models the inner loops of the Arm kernels with llvm-mca, as GCC and Clang build them.

It needs `scripts/setup g++-aarch64-linux-gnu clang-22 llvm-22`. The model has
every load hit the first-level cache. It exits with 1 if a GEMM's loop is below the bar.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMPILERS = {"GCC": [], "Clang": ["clang++-22", "--target=aarch64-linux-gnu"]}
#: The multiplications that each can start in a cycle, whatever their type.
PIPES = {"neoverse-n1": 2, "cortex-a720": 2, "cortex-x2": 4}
BAR, ITERATIONS = 0.85, 200


@dataclass(frozen=True)
class Kernel:
    name: str
    table: str
    #: Matches its function. The groups are what the table shows as its tile.
    function: str
    multiply: str
    is_gemm: bool = True
    #: The sums in one vector.
    lanes: int = 4


FLOATS, SDOT, I8MM = "kNeonMicrokernels", "kNeonDotprodDots", "kNeonI8mmDots"
FLOAT16, BFLOAT16 = "kNeonFloat16s", "kNeonBfloat16s"
KERNELS = [
    Kernel("float32", FLOATS, r"gemm_tiles<.*, (\d), (\d)>", "fmla"),
    Kernel("float16", FLOAT16, r"gemm_tiles<.*, (\d), (\d)>", "fmla", lanes=8),
    Kernel("bfloat16", BFLOAT16, r"gemm_tiles<.*, (\d), (\d)>", "bfdot", False),
    Kernel("sdot", SDOT, r"dot_tiles<.*, (\d), (\d)>", "sdot"),
    Kernel("i8mm", I8MM, r"dot_tiles<.*, (\d), (\d)>", "usmmla"),
    Kernel("4-bit blocks, sdot", SDOT, r"block_tile<.*, 4, (\d)>", "sdot", False),
    Kernel("4-bit blocks, i8mm", I8MM, r"block_tile<.*, 4, (\d)>", "smmla", False),
    Kernel("depthwise 3x3", FLOATS, r"ring_windows<.*Fold\)0, 3, 1, (8)>", "fmla", False),
]


def output_of(*command: str | Path, text: str = "") -> str:
    return subprocess.check_output(command, input=text, cwd=ROOT, text=True)


def assembly(table: str, compiler: str) -> str:
    """With the flags of the real build."""
    entries = json.loads((ROOT / "build/aarch64/compile_commands.json").read_text())
    (entry,) = (each for each in entries if Path(each["file"]).stem == table)
    own, *flags = shlex.split(entry["command"].partition(" -o ")[0])
    if COMPILERS[compiler]:
        flags = [flag for flag in flags if flag != "-fno-schedule-insns"]
    return output_of(*(COMPILERS[compiler] or [own]), *flags, "-w", "-S", "-o-", entry["file"])


def loops(source: str) -> Iterator[tuple[str, list[str]]]:
    """Each loop without a branch inside, with the name of its function."""
    symbols = re.findall(r"^(_Z\S+):", source, re.MULTILINE)
    names = dict(zip(symbols, output_of("c++filt", *symbols).splitlines(), strict=True))
    function, label, body = "", "", list[str]()
    for line in source.splitlines():
        words = line.partition("//")[0].split()
        if words and words[0].endswith(":"):
            function, label, body = names.get(words[0][:-1], function), words[0][:-1], []
        elif words and not words[0].startswith((".", "#")):
            body.append(" ".join(words))
            if words[-1] == label:
                yield function, body
            if words[-1].startswith(".L"):
                label, body = "", []


def count(loop: list[str], mnemonic: str) -> int:
    return sum(line.split()[0] == mnemonic for line in loop)


def share_of_peak(loop: list[str], multiply: str, core: str) -> float | None:
    if multiply.endswith(("mmla", "bfdot")) and core == "neoverse-n1":
        return None
    source = "\n".join([f"{loop[-1].split()[-1]}:", *loop])
    flags = ["-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}", "-all-views=false"]
    report = output_of("llvm-mca-22", *flags, "-summary-view", text=source)
    (cycles,) = re.findall(r"Total Cycles: +(\d+)", report)
    return count(loop, multiply) * ITERATIONS / PIPES[core] / int(cycles)


def main_loops(kernel: Kernel, source: str) -> dict[tuple[int, ...], list[str]]:
    """By tile. For each width of a GEMM, only the tallest tile counts, and else the largest."""
    found: dict[tuple[int, ...], list[str]] = {}
    for function, loop in loops(source):
        if match := re.search(kernel.function, function):
            tile = tuple(map(int, match.groups()))
            found[tile] = max(found.get(tile, []), loop, key=lambda x: count(x, kernel.multiply))
    tallest = {tile[1:]: tile for tile in sorted(found)}
    return {tile: found[tile] for tile in tallest.values() if tile[1:] != (1,)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true", help="print the loops too")
    options = parser.parse_args()
    output_of("cmake", "--preset", "aarch64")
    jobs = [
        (table, compiler) for table in {each.table for each in KERNELS} for compiler in COMPILERS
    ]
    with ThreadPoolExecutor(2) as pool:
        sources = dict(zip(jobs, pool.map(lambda job: assembly(*job), jobs), strict=True))

    print("| loop | tile | compiler | instructions | of the stack | " + " | ".join(PIPES) + " |")
    print("|---|---|---" + "|--:" * (2 + len(PIPES)) + "|")
    misses = []
    for kernel in KERNELS:
        for compiler in COMPILERS:
            best = 0.0
            for (rows, *vectors), loop in main_loops(
                kernel, sources[kernel.table, compiler]
            ).items():
                shares = [share_of_peak(loop, kernel.multiply, core) for core in PIPES]
                best = max(best, min(share for share in shares if share is not None))
                tile = "x".join(map(str, [rows, *(kernel.lanes * each for each in vectors)]))
                spills = sum("[sp" in line for line in loop)
                cells = [kernel.name, tile, compiler, str(len(loop)), str(spills)]
                cells += ["-" if share is None else f"{share:.2f}" for share in shares]
                print(f"| {' | '.join(cells)} |", *(loop if options.show else []), sep="\n    ")
            if kernel.is_gemm and best < BAR:
                misses.append(f"{kernel.name} from {compiler}")
    if misses:
        sys.exit(f"no tile reaches {BAR} of the peak on every core: {', '.join(misses)}")


if __name__ == "__main__":
    main()
