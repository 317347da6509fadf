"""Copy out the static videos, on which temporal_flickering is meant to be scored."""

import argparse

from vbench import distributed
from vbench.cli import flags
from vbench.cli.terminal import print_output
from vbench.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--videos_path", type=flags.path, required=True)
    parser.add_argument("--result_path", type=flags.path, default="filter_results", help="default: filter_results")
    parser.add_argument("--store_name", default="filtered_static_video.json", help="the file that lists what was kept")
    parser.add_argument(
        "--filter_scope",
        default="temporal_flickering",
        help="the first five of each official flickering prompt (the default), all, or a JSON list of file names",
    )
    parser.add_argument("--model", type=flags.path, help="another checkpoint of RAFT")
    flags.add_profile(parser)
    flags.add_hardware(parser)
    flags.add_ranks(parser)
    flags.add_switch(parser, "--mixed_precision", "the same as --precision half")
    flags.add_switch(parser, "--alternate_corr", "changes nothing: large frames always take the way that saves memory")
    flags.add_switch(parser, "--small", "refused: VBench's checkpoint is of the full-size RAFT")


def run(arguments: argparse.Namespace) -> int:
    from vbench.filter_folder import filter_folder
    from vbench.request import Request
    from vbench.results.tables import shown

    distributed.dist_init()
    if arguments.small:
        raise InputError("--small is not supported: VBench's checkpoint is of the full-size RAFT.")
    request = Request(
        videos_path=arguments.videos_path,
        output_path=arguments.result_path,
        profile=arguments.profile or "official",
        precision="half" if arguments.mixed_precision else arguments.precision,
        device=arguments.device,
    )
    outcome = filter_folder(request, arguments.filter_scope, arguments.store_name, arguments.model)
    for line in outcome.lines:
        print_output(shown(line))
    return 1 if outcome.failed else 0
