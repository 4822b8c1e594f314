"""The paper's ablations, as Abs Rel and thin things found on kitti-630/test. The runs share their cached views."""

from common import parser, row, score, table, train

options = parser(__doc__)
options.add_argument("--preset", default="accurate")
options.add_argument("--steps", type=int, default=1000)
options.add_argument("--views", type=int, default=1000)
options.add_argument("--tokens", type=int, default=736)
options.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
args = options.parse_args()
amounts = {"steps": args.steps, "views": args.views, "tokens": args.tokens}

table("Network", *(f"Seed {seed}: {kind}" for seed in args.seeds for kind in ("Abs Rel", "thin found")))
for part in (None, "fusion", "coordconv", "refinement"):
    figures = []
    for seed in args.seeds:
        settings = {"seed": seed, "network": {part: False} if part else {}}
        train(args.data / "kitti-630/train", "run", args.preset, args.weights, **amounts, **settings)
        scores = score("run", args.data, "kitti-630")
        figures += [scores["abs_rel"], scores["thin_found"]]
    row(f"no {part}" if part else "whole", *figures)
