"""The options that `gpuconform`'s commands and `pytest suite/` share."""

import argparse
import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpuconform.core.errors import BadInput, one_of
from gpuconform.core.settings import DEFAULT_STORE, FEATURE_LISTS, PROFILES, Settings
from gpuconform.core.status import Mode


def settings_from(arguments: argparse.Namespace) -> Settings:
    """Takes whichever of the options a command has."""
    given: dict[str, Any] = {
        field.name: tuple(value) if isinstance(value, list) else value
        for field in dataclasses.fields(Settings)
        if (value := getattr(arguments, f"gpuconform_{field.name}", None)) is not None
    }
    options = [_key_and_value(text) for text in given.get("options", ())]
    for key in FEATURE_LISTS:
        if lists := getattr(arguments, f"gpuconform_{key}", None):
            options.append((key, ",".join(name.strip() for name in ",".join(lists).split(","))))
    if len(dict(options)) < len(options):
        raise BadInput("an option is given twice")
    given["options"] = tuple(options)
    given["shard"] = _shard(given.get("shard", "1/1"))
    if "baseline" in given:
        given |= _against_baseline(given)
    if "families" in given and "cases_folder" in given:
        raise BadInput("--cases replaces the catalogue, so --families cannot add to it")
    given["profile"] = one_of("profile", given.get("profile", "quick"), PROFILES)
    given["modes"] = tuple(one_of("mode", mode, list(Mode)) for mode in given.get("modes", ()))
    if not (0 < given.get("jobs", 1) <= 1024 and 0 < given.get("step_timeout", 1) <= 86400):
        raise BadInput("-j takes 1 to 1024, and --step-timeout more than 0 and at most 86400")
    if abs(given.get("seed", 0)) >= 1 << 63:
        raise BadInput("--seed takes a number of at most 63 bits")
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", given.get("run_id", "0"), re.ASCII):
        raise BadInput("--run-id takes up to 100 letters, digits, dots, dashes and underscores")
    return Settings(**given)


def _against_baseline(given: dict[str, Any]) -> dict[str, Any]:
    if "targets" not in given or given["shard"] != (1, 1):
        raise BadInput("--baseline needs a --target to compare with it, and the whole run, without --shard")
    targets = (given["baseline"], *given["targets"])
    is_one_kind = len({name.partition("@")[0].strip().casefold() for name in targets}) == 1
    is_whole = is_one_kind and not given.keys() & {"ops", "profile", "case", "replay", "cases_folder"}
    # A sample may miss what a change broke.
    profile = given.get("profile", "full" if is_whole or "ops" in given else "quick")
    return {"targets": targets, "profile": profile, "only_affected": is_whole}


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise BadInput(f"--option takes KEY=VALUE, not {text!r}")
    return key.strip(), value.strip()


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise BadInput(f"--shard takes I/N with I from 1 to N, not {text!r}")
    return int(match[1]), int(match[2])


def absolute(text: str) -> Path:
    # Links stay as they are, since a model's external data lies beside the link.
    return Path(text).expanduser().absolute()


def _many(metavar: str, text: str, **more: object) -> dict[str, object]:
    return {"action": "append", "metavar": metavar, "help": text, **more}


def _one(metavar: str, text: str, **more: object) -> dict[str, object]:
    return {"metavar": metavar, "help": text, **more}


_OPTIONS: dict[str, tuple[str, dict[str, object]]] = {
    "--target": (
        "targets",
        _many(
            "T",
            "reference (the default), reference-dawn, ort, ort@0.5.0, ort@PATH, ort-wheel@V, web@V, jsep@V",
        ),
    ),
    "--baseline": ("baseline", _one("T", "run on this target too, and report only what differs from it")),
    "--op": ("ops", _many("NAME", "only this op type")),
    "--case": ("case", _one("ID", "only the trials that hold this case")),
    "--profile": ("profile", _one("quick|full", "a fixed sample (the default), or the whole catalogue")),
    "--cases": (
        "cases_folder",
        _one("DIR", "your own case folders, in place of the catalogue", type=absolute),
    ),
    "--families": ("families", _many("FILE.py", "add your own families to the catalogue", type=absolute)),
    "--shard": ("shard", _one("I/N", "only share I of N, counted from 1")),
    "-j": ("jobs", _one("N", "parallel workers (default: by cores and target)", type=int)),
    "--enable-features": ("enableFeatures", _many("A,B", "named features to turn on")),
    "--disable-features": ("disableFeatures", _many("A,B", "named features to turn off")),
    "--option": ("options", _many("KEY=VALUE", "an option of the target")),
    "--store": ("store", _one("DIR", f"a folder or an object-store URL (default: ./{DEFAULT_STORE})")),
    "--mode": ("modes", _many("MODE", "only cold, warm, reordered, paired or captured trials")),
    "--toggle": ("toggles", _many("NAME", "only this toggle; `default` is none")),
    "--replay": ("replay", _many("STEP", "run just these steps, in order, from a cold cache")),
    "--seed": ("seed", _one("N", "add parameter combinations drawn from this seed", type=int)),
    "--run-id": ("run_id", _one("ID", "shards and targets that share an id make one run")),
    "--expectations": ("expectations", _many("FILE", "known faults of your own", type=absolute)),
    "--no-expectations": (
        "shipped_expectations",
        {"action": "store_false", "help": "ignore the shipped known faults"},
    ),
    "--no-packing": (
        "packing",
        {"action": "store_false", "help": "give every trial a new device and use no tap, which is slower"},
    ),
    "--subgroup-size": (
        "subgroup_size",
        _one("4|8|16", "of the software driver", type=int, choices=(4, 8, 16)),
    ),
    "--step-timeout": (
        "step_timeout",
        _one("SECONDS", "before a step counts as hung (default: 120)", type=float),
    ),
}


def add_options(add: Callable[..., object], *flags: str) -> None:
    """Add the named options, or all of them, through argparse's or pytest's `add`."""
    for flag in flags or _OPTIONS:
        field, keywords = _OPTIONS[flag]
        add(flag, dest=f"gpuconform_{field}", default=None, **keywords)


def add_attach(add: Callable[..., object]) -> None:
    add("--attach", action="store_true", help="print a URL, and use the browser that opens it as the target")
