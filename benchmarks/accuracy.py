"""The accuracy table: each recipe within its budget, trained on kitti-630/train and scored on kitti-630/test."""

from common import HAS_GPU, evaluate, parser, row, table, train

GPU_RECIPES = {
    "accurate": {},
    "fast": {"preset": "fast"},
    "scratch": {"pretrained": False},
    "paper": {"preset": "paper", "size": (640, 192), "steps": 7500},
}

options = parser(__doc__)
options.add_argument("--seeds", type=int, nargs="+", default=[0])
options.add_argument(
    "--recipes", nargs="+", choices=GPU_RECIPES, default=list(GPU_RECIPES) if HAS_GPU else ["accurate"]
)
options.add_argument("--minutes", type=float, default=4 if HAS_GPU else 10)
options.add_argument("--compile", action="store_true", help="compile first, as long runs on a GPU do")
args = options.parse_args()

table("Recipe", "Seed", "Seconds", "Abs Rel", "RMSE", "δ<1.25", "D1-all")
for name in args.recipes:
    settings = {"weights": args.weights} | GPU_RECIPES[name]
    if HAS_GPU and name != "paper":
        # The GPU budget is for training, so a first short run fills the footage and compiler caches.
        settings["compile"] = args.compile
        train(args.kitti / "train", name, **settings, steps=5)
    if name != "paper":
        settings["minutes"] = args.minutes
    for seed in args.seeds:
        seconds = train(args.kitti / "train", name, **settings, seed=seed).seconds
        scores = evaluate(name, args.kitti / "test", "kitti2015", "--no-pp")
        row(name, seed, round(seconds), *(scores[key] for key in ("abs_rel", "rmse", "delta1", "d1_all")))
