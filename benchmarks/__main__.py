"""Times adjit beside its peers, checks every result, and prints Markdown tables."""

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path

import adjit
from benchmarks import (
    algorithms,
    assorted,
    bandwidth,
    chart,
    checkpointing,
    derivatives,
    determinism,
    growth,
    humanoid,
    large,
    launch,
    loops,
    narrow_phase,
    problems,
    programs,
    report,
    solves,
    spatial,
    start_up,
    tiles,
    workloads,
)
from benchmarks.peers import ADJIT, PEERS
from benchmarks.settings import Settings

SECTIONS = {
    "workloads": workloads.section,
    "assorted": assorted.section,
    "loops": loops.section,
    "bandwidth": bandwidth.section,
    "derivatives": derivatives.section,
    "determinism": determinism.section,
    "programs": programs.section,
    "spatial": spatial.section,
    "tiles": tiles.section,
    "humanoid": humanoid.section,
    "algorithms": algorithms.section,
    "solves": solves.section,
    "checkpointing": checkpointing.section,
    "large": large.section,
    "narrow-phase": narrow_phase.section,
    "start-up": start_up.section,
    "launch": launch.section,
    "growth": growth.section,
}
GPU_SCALE = 16
SMALLEST_SCALE = 0.001


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    keys = list(dict.fromkeys(peer.key for peer in PEERS))
    add("--device", help="cpu or cuda:N; default: each device")
    add("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    add("--workloads", nargs="+", choices=problems.MAKERS, default=list(problems.MAKERS))
    add("--peers", nargs="*", choices=keys, default=keys, help="default: all that are installed")
    add("--scale", type=float, help=f"of the problems; default: 1, and {GPU_SCALE} on a GPU")
    add("--seconds", type=float, default=0.5, help="for each timing (%(default)s)")
    add("--processes", type=int, default=5, help="for each start-up figure (%(default)s)")
    add("--chart", type=Path, help="also draw the workloads in this .png or .svg file")
    options = parser.parse_args()
    if options.chart and (
        options.chart.suffix not in (".png", ".svg") or not options.chart.parent.is_dir()
    ):
        parser.error("--chart must name a .png or .svg file in a folder that exists")
    if options.chart and "workloads" not in options.sections:
        parser.error("--chart needs the section 'workloads'")
    if options.scale is not None and not options.scale >= SMALLEST_SCALE:
        parser.error(f"--scale must be at least {SMALLEST_SCALE}")
    if options.processes < 1:
        parser.error("--processes must be at least 1")
    try:
        options.devices = (
            [adjit.get_device(options.device)] if options.device else adjit.get_devices()
        )
    except RuntimeError as error:
        parser.error(str(error))
    return options


def hardware(device: adjit.Device) -> str:
    if device.is_cuda:
        query = [
            "nvidia-smi",
            f"--id={device.ordinal}",
            "--query-gpu=name",
            "--format=csv,noheader",
        ]
        try:
            return subprocess.check_output(query, text=True).strip()
        except (OSError, subprocess.CalledProcessError):
            return "a CUDA device"
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{models[0] if models else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def settings_for(device: adjit.Device, options: argparse.Namespace) -> Settings:
    kind = "cuda" if device.is_cuda else "cpu"
    peers = [ADJIT]
    for peer in PEERS:
        if peer is ADJIT or peer.key not in options.peers or kind not in peer.devices:
            continue
        if peer.is_installed():
            peers.append(peer)
        else:
            print(f"leaving out {peer.title}: no {peer.package or peer.program}", file=sys.stderr)
    scale = options.scale or (GPU_SCALE if device.is_cuda else 1)
    return Settings(
        str(device), scale, options.seconds, options.processes, options.workloads, peers
    )


def run_on(device: adjit.Device, options: argparse.Namespace) -> list[report.Table]:
    settings = settings_for(device, options)
    versions = [f"{peer.title} {peer.version()}" for peer in settings.peers if peer.version()]
    print(f"## {device}: {hardware(device)}\n")
    print(f"{', '.join([f'adjit {adjit.config.version}', *versions])}. Scale {settings.scale:g}.\n")

    tables = []
    for key in options.sections:
        for table in SECTIONS[key](settings):
            print(report.comparison(table), flush=True)
            tables.append(table)
    return tables


def is_all_right(table: report.Table) -> bool:
    ours = [column for title, column in table.columns.items() if ADJIT.title in title]
    return all(cell.is_right for column in ours for cell in column.values())


def main() -> None:
    options = parse_arguments()
    print(
        "Medians, ± half the interquartile range. In brackets, the figure as a multiple of adjit's."
    )
    print("A wrong result is marked, and left out of the means.\n")
    tables = [(hardware(d), table) for d in options.devices for table in run_on(d, options)]
    if options.chart:
        chart.draw(
            {title: table for title, table in tables if table.heading == "Workloads"}, options.chart
        )
    if not all(is_all_right(table) for _, table in tables):
        sys.exit("adjit failed or gave a wrong result; see the tables")


if __name__ == "__main__":
    main()
