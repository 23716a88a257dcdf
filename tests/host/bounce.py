"""A subcommand from another package: prints numbers that have been through the echo role."""

from host.command import add_node_options, open_node


def bounce(parser):
    """Send numbers there and back."""
    parser.add_argument("count", type=int)
    add_node_options(parser)
    return run


def run(args):
    from host import Batch
    from host.progress import progress

    batches = (Batch.of([b"%d" % number]) for number in range(args.count))
    with open_node(args, "echo") as (node, stats), progress("Bouncing", args.count) as bar:
        for replies in node.map(batches, progress=bar.advance):
            print(replies.data.tobytes().decode(), flush=True)
        stats["numbers"] = args.count
