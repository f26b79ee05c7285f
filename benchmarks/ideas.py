"""Paired ablations: what each part of the record, each paper of the how-to, and each part of the default is worth."""

import gptlab

from common import HERE, Figures, text


def _figures(report: Figures) -> Figures:
    return {
        row["name"]: {key: row[key] for key in ("mean", "difference", "interval", "time", "verdict")}
        for row in report["variants"]
    }


def record() -> Figures:
    """Each part alone, added to parameter golf's baseline, and then all of them."""
    gptlab.plugin(HERE.parent / "examples/record.py")
    parts: dict[str, Figures] = {
        "XSA": {"model.xsa": True},
        "partial RoPE": {"model.rope_share": 0.25},
        "attention gate": {"model.attention_gate": True},
        "smear gate": {"model.smear_gate": True},
        "skip gates": {"model.skip_gates": True},
        "depth scale": {"model.depth_scale": True},
        "parallel residuals": {"model.parallel_from": 0.73},
        "partial loop": {"model.passes": 3},
        "MuonEq-R": {"optimizer.equalize_rows": True},
        "Polar Express": {"optimizer.polar_express": True},
    }
    everything = {key: value for part in parts.values() for key, value in part.items()}
    base: Figures = {key: False if value is True else 1 for key, value in everything.items()}
    base |= {"model.arch": "record", "model.dim": 64, "model.num_heads": 2, "model.num_layers": 4, "model.context": 128}
    base |= {"optimizer.name": "record", "optimizer.lr": 0.02, "optimizer.adam_lr": 0.02, "optimizer.embed_lr": 0.03}
    base |= {"optimizer.weight_decay": 0.05, "train.batch_size": 8, "train.evaluations": 2, "data.vocab_size": 1024}
    base |= {"data.val_fraction": 0.02, "eval.periodic_tokens": 2048}
    variants = parts | {"all of them": everything}
    return _figures(gptlab.ablate(variants, text("python-10mb"), set=base, steps=400, seeds=4, backend="jax"))


def papers() -> Figures:
    """The three papers of the how-to against parameter golf's baseline, and the load of the experts."""
    for name in ("moe", "mtp", "gla"):
        gptlab.plugin(HERE.parent / f"examples/{name}.py")
    base: Figures = {"model.arch": "golf", "model.dim": 64, "model.num_heads": 4, "model.num_layers": 2}
    base |= {"model.context": 128, "train.batch_size": 8, "train.evaluations": 2, "train.keep_best": False}
    base |= {"optimizer.lr": 0.02, "optimizer.adam_lr": 0.02, "optimizer.embed_lr": 0.03, "train.head_start": False}
    base |= {"data.vocab_size": 1024, "data.val_fraction": 0.02, "eval.periodic_tokens": 2048}
    variants: dict[str, Figures] = {
        "mixture of experts": {"model.arch": "moe"},
        "without its balancing loss": {"model.arch": "moe", "model.balance_weight": 0},
        "multi-token prediction": {"model.arch": "mtp"},
        "gated linear attention": {"model.arch": "gla"},
    }
    report = gptlab.ablate(variants, text("python-10mb"), set=base, steps=600, seeds=4, backend="jax")
    loads = {}
    for row in report["variants"][1:3]:
        records = [each for each in gptlab.read_metrics(row["runs"][0]) if "log/load/0" in each][::4]
        loads[row["name"]] = [[x["step"], *(round(x[f"log/load/{i}"], 3) for i in range(8))] for x in records]
    return {"verdicts": _figures(report), "loads": loads}


def parts() -> Figures:
    """The default without each part of its recipe, and with other architectures, at equal seconds."""
    variants: dict[str, Figures] = {
        "no hint": {"model.hint": 0},
        "no table of bigrams": {"model.bigram_rows": 0},
        "no value embeddings": {"model.value_embeddings": False},
        "no window": {"model.window": 0},
        "`--preset llama`": {"preset": "llama"},
    }
    base: Figures = {"train.evaluations": 1, "train.keep_best": False, "log.sample_tokens": 0}
    base |= {"data.val_fraction": 0.01}
    return _figures(gptlab.ablate(variants, text("python-10mb"), set=base, seconds=15, seeds=3))
