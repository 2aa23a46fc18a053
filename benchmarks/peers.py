"""MML with standard errors, side by side with PyPI mirt, R mirt and TAM on the same responses.

python benchmarks/peers.py [--seeds 9000 9001] [--sizes small medium] [--peers pypi mirt tam] [--limit 120]

All get the same number of quadrature points and the same tolerance. The tolerance bounds the change in
the log likelihood in PyPI mirt, and in the parameters elsewhere. Each peer runs in each of its settings,
and the fastest that reaches the optimum counts. Imports and the peers' wide matrix are not timed.
"""

import argparse
import importlib.util
import json
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, log_expit, logsumexp

import monitor
from monitor.simulation.banks import BY_MODEL
from monitor.simulation.programme import Programme

SIZES = {
    "small": ("1pl", 150, 1_000, 30),
    "medium": ("2pl", 300, 5_000, 30),
    "large": ("1pl", 2_000, 20_000, 60),
}
DESIGNS = {"adaptive": "information", "random": "random"}
# An item needs this many of each score. R mirt refuses one with a single score. With few, a slope's
# maximum can lie at 30 or beyond; we hold it back by a prior, and so would not be solving the same problem.
LEAST_OF_EACH = {"1pl": 10, "2pl": 50}
REACHED = 0.5  # below the maximum log likelihood: what one parameter costs when one standard error off
BUDGET = 10  # seconds, after which a program is not repeated
NODES = np.linspace(-6, 6, 121)


@dataclass(frozen=True, eq=False)
class Data:
    """One entry per response; attempts and items are numbered from 0."""

    model: str
    attempt: np.ndarray
    item: np.ndarray
    score: np.ndarray

    @property
    def shape(self):
        return int(self.attempt.max()) + 1, int(self.item.max()) + 1


@dataclass(frozen=True, eq=False)
class Run:
    """The logit is a theta + d, with theta ~ N(0, sd²)."""

    seconds: list[float]
    a: np.ndarray
    d: np.ndarray
    sd: float
    fixes_sd: bool = False


def simulate(size, design, seed):
    model, n_items, attempts, length = SIZES[size]
    rng = np.random.default_rng(seed)
    bank = BY_MODEL[model](rng, n_items)
    programme = Programme(bank, bank, length, attempts, selection=DESIGNS[design])
    responses = programme.batch(1, rng).batch.responses
    right = np.bincount(responses.item, responses.score, n_items)
    usable = np.minimum(right, responses.counts - right) >= LEAST_OF_EACH[model]
    responses, _ = responses.where(usable[responses.item]).compact()
    return Data(model, responses.attempt, responses.item, responses.score)


class Referee:
    """The marginal likelihood on a fine grid, and its maximum, with no code from any of the programs."""

    def __init__(self, data, start):
        attempts, items = data.shape
        self.outcomes = csr_array(
            (np.ones(len(data.item)), (data.attempt, data.item + items * data.score.astype(int))),
            shape=(attempts, 2 * items),
        )
        self.slopes, self.start = data.model == "2pl", start
        self.unit = 2 / np.sqrt(np.bincount(data.item))
        self.maximum = cache(self._maximum)

    def gap(self, run):
        """How far the run is below the maximum of its own model: a 1PL may hold the ability SD at 1."""
        return self.maximum(run.fixes_sd) - self._evaluate(run.a * run.sd, run.d)[0]

    def _evaluate(self, a, d):
        """The log likelihood with standard normal ability, and its gradients."""
        logit = a[:, None] * NODES + d[:, None]
        joint = self.outcomes @ log_expit(np.vstack([-logit, logit])) - NODES**2 / 2
        marginal = logsumexp(joint, axis=1, keepdims=True)
        wrong, right = np.split(self.outcomes.T @ np.exp(joint - marginal), 2)
        residual = right - (wrong + right) * expit(logit)
        return (marginal - logsumexp(-(NODES**2) / 2)).sum(), residual @ NODES, residual.sum(axis=1)

    def _maximum(self, fixes_sd):
        n = len(self.unit)
        a = np.ones(n) if fixes_sd else self.start.a * self.start.sd
        # The slopes move one by one, all together (a 1PL's ability SD), or not at all.
        moves = np.diag(self.unit) if self.slopes else np.full((n, 1 - fixes_sd), self.unit.mean() / n**0.5)

        def loss(x):
            value, by_a, by_d = self._evaluate(a + moves @ x[n:], self.start.d + self.unit * x[:n])
            return -value, -np.concatenate([self.unit * by_d, by_a @ moves])

        origin = np.zeros(n + moves.shape[1])
        return -minimize(loss, origin, jac=True, method="L-BFGS-B", options={"ftol": 0, "gtol": 1e-3}).fun


def repeat(work, repeats):
    """The times and the last result. The first call warms up, unless it uses the whole budget."""
    seconds = []
    while len(seconds) <= repeats and sum(seconds) < BUDGET:
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    return seconds[1:] or seconds, result


def ours(data, options, *, text):
    attempt, item = data.attempt, data.item
    if text:
        attempt, item = [f"attempt-{n}" for n in attempt.tolist()], [f"item-{i}" for i in item.tolist()]
    settings = {"points": options.points, "tolerance": options.tolerance}
    seconds, fit = repeat(
        partial(monitor.calibrate, attempt, item, data.score, data.model, **settings), options.repeats
    )
    order = np.argsort([int(name.removeprefix("item-")) for name in fit.item_id])
    return Run(seconds, fit.a[order], (-fit.a * fit.b)[order], fit.ability_sd[0])


def pypi_mirt(data, options, **settings):
    import mirt

    wide = np.full(data.shape, -1)
    wide[data.attempt, data.item] = data.score
    settings |= {"n_quadpts": options.points, "tol": options.tolerance, "max_iter": 2000}
    seconds, fit = repeat(partial(mirt.fit_mirt, wide, data.model.upper(), **settings), options.repeats)
    a, b = (np.ravel(fit.model.parameters[name]) for name in ("discrimination", "difficulty"))
    return Run(seconds, a, -a * b, 1.0, fixes_sd=data.model == "1pl")


def in_python(work, data, options, **settings):
    """Run in a new process, which can be stopped and inherits no threads or warm memory."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(work, (data, options), settings).get(options.limit)


def in_r(package, data, options, *, acceleration):
    with tempfile.TemporaryDirectory() as folder:
        responses, result = Path(folder, "responses.csv"), Path(folder, "result.json")
        long = np.column_stack([data.attempt, data.item, data.score])
        np.savetxt(responses, long, "%d", ",", header="attempt,item,score", comments="")
        arguments = (package, acceleration, data.model, responses, options.points, options.tolerance)
        command = ("Rscript", Path(__file__).with_suffix(".R"), *arguments, options.repeats, BUDGET, result)
        subprocess.run(list(map(str, command)), check=True, timeout=options.limit, stdout=subprocess.DEVNULL)
        found = json.loads(result.read_text())
    return Run(found["seconds"], np.array(found["a"]), np.array(found["d"]), found["sd"])


def r_has(package):
    probe = ["Rscript", "-e", f"quit(status = !nzchar(system.file(package = '{package}')))"]
    return bool(shutil.which("Rscript")) and not subprocess.run(probe, check=False).returncode


# PyPI mirt's se_method="complete_data" is left out: its manual says that it understates the errors.
PEERS = {
    "pypi": (
        "PyPI mirt",
        lambda: importlib.util.find_spec("mirt"),
        partial(in_python, pypi_mirt),
        [{"accelerate": a, "se_method": se} for se in ("crossprod", "oakes") for a in ("squarem", "none")],
    ),
    "mirt": (
        "R mirt",
        partial(r_has, "mirt"),
        partial(in_r, "mirt"),
        [{"acceleration": name} for name in ("Ramsay", "squarem")],
    ),
    "tam": (
        "TAM",
        partial(r_has, "TAM"),
        partial(in_r, "TAM"),
        [{"acceleration": name} for name in ("none", "Ramsay", "Yu")],
    ),
}


@dataclass(frozen=True)
class Outcome:
    """One setting of one program, over the seeds."""

    settings: str
    seconds: float = np.inf
    gap: float = np.inf
    trouble: str = ""


def measure(program, settings, cases, options):
    named = ", ".join(map(str, settings.values()))
    try:
        runs = [program(data, options, **settings) for data, _ in cases]
    except (multiprocessing.TimeoutError, subprocess.TimeoutExpired):
        return Outcome(named, trouble=f"stopped after {options.limit:g} s")
    except subprocess.CalledProcessError:
        return Outcome(named, trouble="failed")
    gap = max(referee.gap(run) for run, (_, referee) in zip(runs, cases, strict=True))
    return Outcome(named, float(np.median([np.median(run.seconds) for run in runs])), gap)


def best(outcomes):
    """The fastest at the optimum; failing that, the fastest of those that come about closest."""
    closest = min(outcome.gap for outcome in outcomes)
    enough = REACHED if closest <= REACHED else closest + REACHED
    return min(
        (outcome for outcome in outcomes if outcome.gap <= enough), key=lambda outcome: outcome.seconds
    )


def row(case, name, outcome, our_seconds):
    if outcome.trouble:
        return f"| {case} | {name} | {outcome.settings} | {outcome.trouble} | | |"
    gap = f"{max(outcome.gap, 0):.3f}" + (" (not reached)" if outcome.gap > REACHED else "")
    ratio = outcome.seconds / our_seconds
    return f"| {case} | {name} | {outcome.settings} | {outcome.seconds:.3g} | {ratio:.1f} | {gap} |"


def compare(size, design, peers, options):
    """Print the rows of one size and design; says whether we reached the optimum."""
    samples = [simulate(size, design, seed) for seed in options.seeds]
    cases = [(data, Referee(data, ours(data, once(options), text=False))) for data in samples]
    model, items, attempts, length = SIZES[size]
    used = round(np.median([data.shape[1] for data in samples]))
    case = f"{model.upper()}, {items:,} x {attempts:,} x {length}, {design}, {used:,} items used"
    own = measure(partial(in_python, ours, text=False), {}, cases, options)
    print(row(case, "cat-monitor", own, own.seconds), flush=True)
    with_text = measure(partial(in_python, ours, text=True), {}, cases, options)
    print(row("", "cat-monitor, ids as lists of text", with_text, own.seconds), flush=True)
    for name, _, program, choices in peers:
        outcomes = [measure(program, settings, cases, options) for settings in choices]
        for outcome in outcomes if options.all_settings else [best(outcomes)]:
            print(row("", name, outcome, own.seconds), flush=True)
    return max(own.gap, with_text.gap) <= REACHED


def once(options):
    return argparse.Namespace(**vars(options) | {"repeats": 0})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[9000])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--points", type=int, default=41)
    parser.add_argument("--tolerance", type=float, default=1e-4)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--limit", type=float, default=120, help="seconds for one setting on one data set")
    parser.add_argument("--all-settings", action="store_true", help="show every setting, not just the best")
    options = parser.parse_args()
    peers = []
    for peer in map(PEERS.get, options.peers):
        name, installed, *_ = peer
        if installed():
            peers.append(peer)
        else:
            print(f"{name} is not installed; skipped.", file=sys.stderr)
    print(
        "| items x attempts x length | program | settings | seconds | times ours | below the maximum log L |"
    )
    print("|---" * 6 + "|")
    reached = [compare(size, design, peers, options) for size in options.sizes for design in options.designs]
    if not all(reached):
        sys.exit("cat-monitor did not reach the optimum.")


if __name__ == "__main__":
    main()
