"""A generated job board that lives from day to day, for the demo, the docs, tests and benchmarks.

Each user has a taste for some fields and levels, and tends to open next a job by the same employer.
Jobs draw most attention while they are new, and most expire. The planted unfairness is that women
and men lean towards different fields, and that the women's fields pay less. A model that follows
the events therefore shows the two groups different fields, and shows women lower salaries.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fairrec.data.dataset import Dataset
from fairrec.data.events import Columns, Events
from fairrec.data.sample import LEANING, LEVELS, NICHES, answers_of, numbered_ids, write_tables
from fairrec.types import Floats, Ints, Mask

DAY = 86_400_000
KINDS = ["apply", "impression", "save", "view"]
APPLY, IMPRESSION, SAVE, VIEW = range(len(KINDS))
VIEWS_A_VISIT = 3.0
JOBS_AN_EMPLOYER = 20
STAYING = 0.4
"""The chance that a user next opens another job of the same employer."""
BIAS = 2.0
"""Scales how far the groups lean apart. Uncorrected lists then differ by about 7 points."""
LASTING_SHARE = 0.3
"""These jobs never expire, so that the sample's lists never become empty."""
NEWEST_SHARE = 0.03
"""These jobs open as the log ends, and so have no events."""
DRIFT = {"Design": -1.0, "Hospitality": -1.0, "Sales": 1.0, "Finance": 1.0}
"""Where women turn when tastes drift. Men turn the other way."""


class Trade(NamedTuple):
    salary: int
    roles: dict[str, str]
    """Each role's title, and the work that it involves."""


TRADES = {
    "Design": Trade(48_000, {
        "Product Designer": "sketch prototypes and test them with customers",
        "Illustrator": "draw artwork for campaigns and packaging",
        "Interior Designer": "plan rooms and choose furniture and lighting",
    }),
    "Education": Trade(38_000, {
        "Teacher": "plan lessons and teach a class of pupils",
        "Tutor": "coach students for their exams",
        "Course Author": "write lessons and exercises for online courses",
    }),
    "Engineering": Trade(84_000, {
        "Software Engineer": "write and review code for web services",
        "Electrical Engineer": "design and test circuits and sensors",
        "Civil Engineer": "plan and inspect bridges and roads",
    }),
    "Finance": Trade(78_000, {
        "Accountant": "keep the books and prepare tax returns",
        "Risk Analyst": "model credit and market risk",
        "Auditor": "check accounts and internal controls",
    }),
    "Healthcare": Trade(43_000, {
        "Nurse": "care for patients on a hospital ward",
        "Physiotherapist": "help patients to recover from injuries",
        "Pharmacist": "dispense medicines and advise patients",
    }),
    "Hospitality": Trade(38_000, {
        "Chef": "cook seasonal menus in a busy kitchen",
        "Hotel Receptionist": "welcome guests and manage bookings",
        "Event Planner": "organise conferences and weddings for guests",
    }),
    "Logistics": Trade(58_000, {
        "Warehouse Planner": "track stock and schedule shipments",
        "Fleet Dispatcher": "route drivers and deliveries",
        "Buyer": "negotiate with suppliers and order stock",
    }),
    "Sales": Trade(56_000, {
        "Account Manager": "look after clients and renew their contracts",
        "Sales Representative": "find new clients and present products",
        "Store Manager": "run a shop and meet its sales targets",
    }),
}  # fmt: skip
ROLES = [role for trade in TRADES.values() for role in trade.roles.items()]
EXPERIENCE = ["No experience is needed", "You have five years of experience", "You lead a team"]


class Day(NamedTuple):
    """What a live board would report on one day."""

    start: int
    """Milliseconds since 1970."""
    items: pa.Table
    """The jobs that open, with the columns of `Dataset.item_table`."""
    events: pa.Table
    """`user_id`, `item_id`, `event` and `timestamp` in milliseconds, in the order of time."""


@dataclass(frozen=True)
class JobBoard:
    """`dataset` and `write` give its log so far, and `later_days` what happens next.

    For one seed, only attributes and consent depend on `disclosed` and `refusing`, so
    `disclosed=1` gives the truth behind any other share. `end` only shifts the dates.
    """

    users: int = 4000
    items: int = 600
    """The jobs that are posted by the end of the log."""
    rows_per_user: float = 50
    """Roughly a user's mean number of events. Fewer, if there are few jobs to look at."""
    disclosed: float = 0.4
    """The share of users who give their `gender` and `age`."""
    refusing: float = 0.1
    """The share of the others who refuse inference. Half of the rest allow it."""
    days: int = 90
    """The length of the log."""
    end: int | None = None
    """When the log ends, in milliseconds since 1970. Default: the last midnight in UTC."""
    further_days: int = 0
    """How many `later_days` there are."""
    drift_day: int | None = None
    """The first of the later days, counted from 0, on which the groups' tastes have moved apart."""
    drift: float = 4.0
    """How far they move, as a difference in log odds."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.items < NICHES:
            raise ValueError(f"The job board needs at least {NICHES} items.")
        end = time.time() * 1000 // DAY * DAY if self.end is None else self.end
        # The files give times in whole seconds.
        object.__setattr__(self, "end", int(end) // 1000 * 1000)

    def dataset(self) -> Dataset:
        """The log, as `read_dataset` reads the files of `write`."""
        user_ids, jobs = self._people.table["user_id"], self._jobs.table[: self.items]
        events = Events.in_order(self._log(), KINDS)
        whole = Dataset.from_events(user_ids, jobs["item_id"], events)
        return whole.with_users(self._people.table).with_items(jobs).with_unused_idle()

    def write(self, folder: Path) -> dict[str, Path]:
        """Write the log as the CSV files `interactions`, `users` and `items`, and give their paths.

        Args:
            folder: Where to put them. It is made if need be.
        """
        events, jobs = self._as_table(self._log()), self._jobs.table[: self.items]
        return write_tables(folder, events, self._people.table, jobs)

    def later_days(self) -> Iterator[Day]:
        """The `further_days` after the end of the log, one by one."""
        for day, events in enumerate(self._simulate(self.days + self.further_days)):
            if day >= self.days:
                opening = self._jobs.opens == day
                opening[: self.items] = False
                yield Day(
                    self._moment(day), self._jobs.table.filter(opening), self._as_table(events)
                )

    def _moment(self, day: int) -> int:
        return (self.end or 0) + (day - self.days) * DAY

    @cached_property
    def _people(self) -> _People:
        return _People(self)

    @cached_property
    def _jobs(self) -> _Jobs:
        return _Jobs(self, self._moment(0))

    def _log(self) -> Columns:
        days = list(self._simulate(self.days))
        return {name: np.concatenate([day.pop(name) for day in days]) for name in list(days[0])}

    def _as_table(self, events: Columns) -> pa.Table:
        user_ids, item_ids = self._people.table["user_id"], self._jobs.table["item_id"]
        named = pa.DictionaryArray.from_arrays
        return pa.table(
            {
                "user_id": named(events["user"], user_ids.combine_chunks()),
                "item_id": named(events["item"], item_ids.combine_chunks()),
                "event": named(events["kind"], KINDS),
                "timestamp": events["timestamp"],
            }
        )

    def _simulate(self, days: int) -> Iterator[Columns]:
        random, people, jobs = np.random.default_rng([self.seed, 2]), self._people, self._jobs
        taste, last_employer = people.taste(0), np.full(self.users, -1)
        viewed = np.array([-1])
        for day in range(days):
            if day - self.days == self.drift_day:
                taste, last_employer = people.taste(self.drift), np.full(self.users, -1)
            user = np.repeat(np.arange(self.users), random.poisson(people.visits_a_day))
            clock = self._moment(day) + 1000 * random.integers(20 * 3600, size=len(user))
            steps, attention = [], jobs.attention(day)
            for _ in range(20):
                item = jobs.choose(random, attention, taste[user], last_employer[user])
                last_employer[user] = jobs.employer[item]
                steps.append((user, item, clock))
                stays = random.random(len(user)) > 1 / VIEWS_A_VISIT
                user, clock = user[stays], clock[stays] + 1000 * random.integers(200, 600)
            user, item, clock = map(np.concatenate, zip(*steps, strict=True))
            # Nobody opens a job twice.
            pair, first = np.unique(user << 32 | item, return_index=True)
            new = viewed[np.searchsorted(viewed, pair, "right") - 1] != pair
            viewed = np.insert(viewed, np.searchsorted(viewed, pair[new]), pair[new])
            yield _around_views(random, attention, *(a[first[new]] for a in (user, item, clock)))


class _People:
    def __init__(self, board: JobBoard) -> None:
        random, users = np.random.default_rng([board.seed, 0]), board.users
        self.woman: Mask = random.random(users) < 0.4
        age = np.clip(18 + random.gamma(4, 5, users), 18, 70).astype(int)
        self._odds = random.normal(0, 0.3, (users, len(TRADES), 1))
        self._odds = self._odds + random.normal(0, 0.9, (users, 1, len(LEVELS)))
        self._odds += BIAS * np.outer(self.woman - 0.5, list(LEANING.values()))[:, :, None]
        self._odds += np.outer((age - 38) / 15, [-1, 0, 1])[:, None, :]
        # With its impression, and its share of saves and applications, a view makes two events.
        visits = board.rows_per_user / (2 * VIEWS_A_VISIT)
        self.visits_a_day = visits / board.days * random.lognormal(-0.08, 0.4, users)
        self.table = answers_of(random, self.woman, age, board.disclosed, board.refusing)

    def taste(self, drift: float) -> Floats:
        """For each user, the cumulative chances of the niches: the fields at each level."""
        turn = drift * np.outer(self.woman - 0.5, [DRIFT.get(name, 0) for name in TRADES])
        chances = np.exp(self._odds + turn[:, :, None]).reshape(-1, NICHES).cumsum(axis=1)
        return np.asarray(chances / chances[:, -1:], np.float32)


class _Jobs:
    """Numbered in the order in which they open. The first ones are those that never expire."""

    def __init__(self, board: JobBoard, start: int) -> None:
        lasting = max(round(LASTING_SHARE * board.items), NICHES // 2)
        newest = round(NEWEST_SHARE * board.items)
        rate = (board.items - lasting - newest) / board.days
        count = board.items + int(rate * board.further_days)
        number = np.arange(count)
        self.opens = np.where(
            number < board.items,
            ((number - lasting) / rate).clip(0, board.days),
            board.days + (number - board.items) / rate,
        ).astype(int)
        # A row for each job, so that `further_days` changes none of the earlier ones.
        draws = np.random.default_rng([board.seed, 1]).random((count, 5))
        self.closes = np.where(number < lasting, np.inf, self.opens + 25 + (50 * draws[:, 0]) // 1)
        self.appeal = np.exp(2 * draws[:, 1])
        level, field = np.divmod(number % NICHES, len(TRADES))
        self.niche = field * len(LEVELS) + level
        roles = field * 3 + (3 * draws[:, 2]).astype(int)
        self.employer = (max(board.items // JOBS_AN_EMPLOYER, 2) * draws[:, 4]).astype(int)
        salary = np.array([trade.salary for trade in TRADES.values()])[field]
        pay = salary * (0.8 + 0.25 * level) * (0.9 + 0.2 * draws[:, 3])
        jobs = list(zip(level, (ROLES[role] for role in roles), strict=True))
        self.table = pa.table(
            {
                "item_id": numbered_ids("job", count, len(str(board.items))),
                "title": [f"{LEVELS[level]} {title}" for level, (title, _) in jobs],
                "description": [f"You {work}. {EXPERIENCE[level]}." for level, (_, work) in jobs],
                "categories": pa.array([[name] for name in TRADES]).take(field),
                "available_from": start + DAY * self.opens,
                "available_until": pa.array(
                    start + DAY * self.closes, mask=np.isinf(self.closes)
                ).cast(pa.int64()),
                "salary": pay.round(-2),
            }
        )

    def attention(self, day: int) -> Floats:
        """How much each job stands out on a day: not at all unless open, and most while new."""
        is_open = (self.opens <= day) & (day < self.closes)
        freshness = 0.4 + np.exp(-(day - self.opens).clip(0) / 10)
        attention: Floats = np.where(is_open, self.appeal * freshness, 0)
        return attention

    def choose(
        self, random: np.random.Generator, attention: Floats, taste: Floats, last_employer: Ints
    ) -> Ints:
        """The job that each visitor opens next: often by the last one's employer, else by taste."""
        niche = (random.random((len(taste), 1), np.float32) > taste).sum(axis=1)
        by_taste = _draw(random, attention, self.niche, niche)
        by_employer = _draw(random, attention, self.employer, last_employer)
        return np.where(
            (last_employer >= 0) & (random.random(len(taste)) < STAYING), by_employer, by_taste
        )


def _draw(random: np.random.Generator, attention: Floats, group: Ints, wanted: Ints) -> Ints:
    """For each wanted group one of its open jobs, or one of a neighbouring group if it has none."""
    jobs = np.flatnonzero(attention)
    jobs = jobs[np.argsort(group[jobs], kind="stable")]
    edges = np.append(0, attention[jobs].cumsum())
    low, high = (edges[np.searchsorted(group[jobs], wanted + end)] for end in (0, 1))
    place: Ints = np.searchsorted(edges, random.uniform(low, high), "right") - 1
    return jobs[place.clip(0, len(jobs) - 1)]


def _around_views(
    random: np.random.Generator, attention: Floats, user: Ints, item: Ints, clock: Ints
) -> Columns:
    """A day's views with the saves and applications after them, and the jobs passed over."""
    chance, everyone = random.random(len(user)), np.zeros(len(user), int)
    passed_over = _draw(random, attention, np.zeros(len(attention), int), everyone)
    kinds: list[tuple[int, Ints, int, Mask | slice]] = [
        (IMPRESSION, passed_over, -5, slice(None)),
        (VIEW, item, 0, slice(None)),
        (SAVE, item, 60, chance < 0.2),
        (APPLY, item, 150, (chance > 0.12) & (chance < 0.24)),
    ]
    rows = [
        (user[some], jobs[some], clock[some] + 1000 * (seconds + 5), everyone[some] + kind)
        for kind, jobs, seconds, some in kinds
    ]
    user, item, clock, kind = map(np.concatenate, zip(*rows, strict=True))
    order = np.argsort(clock, kind="stable")
    return {
        "user": user[order].astype(np.int32),
        "item": item[order].astype(np.int32),
        "timestamp": clock[order],
        "kind": kind[order].astype(np.int8),
    }
