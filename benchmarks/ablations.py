"""The paper's ablations and ours, as Abs Rel on kitti-630/test for each seed."""

from common import evaluate, parser, row, table, train

options = parser(__doc__)
options.add_argument("--preset", default="fast")
options.add_argument("--steps", type=int, default=600)
options.add_argument("--size", type=int, nargs=2, default=(320, 96))
options.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
args = options.parse_args()

table("Network", *(f"Seed {seed}, {kind}" for seed in args.seeds for kind in ("no pp", "pp")))
for part in (None, "fusion", "coordconv", "refinement"):
    errors = []
    for seed in args.seeds:
        settings = {"steps": args.steps, "size": args.size, "seed": seed, "network": {part: False} if part else {}}
        train(args.kitti / "train", "run", args.preset, args.weights, **settings)
        errors += [evaluate("run", args.kitti / "test", "kitti2015", pp)["abs_rel"] for pp in ("--no-pp", "--pp")]
    row(f"no {part}" if part else "whole", *errors)
