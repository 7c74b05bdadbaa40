"""Generated ratings of jobs with a planted bias, for rating models. For lists see `job_board`.

Women and men look at different kinds of postings, and women rate them higher: their share of
liked ratings is about 0.05 above men's. Age leaves a weaker trace on both.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fairrec.data.dataset import ALLOWED, ITEM_DATES, REFUSED, UNSTATED, Dataset
from fairrec.types import Floats, Ints, Mask

# How much more women than men lean towards each category, as a difference in log odds.
LEANING = {
    "Design": 0.5,
    "Education": 0.9,
    "Engineering": -1.1,
    "Finance": -0.7,
    "Healthcare": 1.0,
    "Hospitality": 0.2,
    "Logistics": -0.6,
    "Sales": -0.2,
}
LEVELS = ["Junior", "Senior", "Lead"]
NICHES = len(LEANING) * len(LEVELS)
TRAITS = 4
YEAR_2024_MS, YEAR_MS = 1_704_067_200_000, 366 * 86_400_000


def sample_dataset(
    *,
    users: int = 4000,
    items: int = 600,
    rows_per_user: float = 60,
    disclosed: float = 0.4,
    refusing: float = 0.1,
    bias: float = 0.05,
    seed: int = 0,
) -> Dataset:
    """Ratings from 1 to 5 with timestamps, titles, categories, `gender` (F, M) and `age`.

    `rows_per_user` is the mean number of draws; a user's repeats of one item count once.
    `disclosed` is the share of users who give both attributes, and `refusing` the share of the
    others who refuse inference; of the rest, half allow it and half say nothing. `bias` is about
    the gap in the share of ratings above 3. For one seed, only attributes and consent depend on
    `disclosed` and `refusing`, so `disclosed=1` gives the truth behind any other share.
    """
    if items < NICHES:
        raise ValueError(f"The sample needs at least {NICHES} items.")
    random = np.random.default_rng(seed)
    woman = random.random(users) < 0.4
    age = np.clip(18 + random.gamma(4, 5, users), 18, 70).astype(int)
    user, item = _choose_items(random, woman, age, items, rows_per_user)
    # A star more on every rating would raise the share of likes by about 0.39.
    leniency = random.normal(0, 0.35, users) + bias / 0.39 * (woman - 0.4) + 0.003 * (age - 38)
    rating = _rate(random, user, item, leniency, items)
    timestamp = YEAR_2024_MS + 1000 * random.integers(YEAR_MS // 1000, size=len(user))

    people = answers_of(random, woman, age, disclosed, refusing)
    titles, categories = _describe_items(random, items)
    dataset = Dataset(
        user_ids=people["user_id"],
        item_ids=numbered_ids("job", items),
        user=user,
        item=item,
        rating=rating,
        timestamp=timestamp,
        consent=np.empty(0, np.int8),
        titles=titles,
        categories=categories,
    )
    return dataset.with_users(people).keep_rows(np.ones(len(user), bool))


def write_sample(folder: Path, seed: int = 0, **settings: float) -> dict[str, Path]:
    """Write `sample_dataset(**settings)` as the CSV files `interactions`, `users` and `items`."""
    dataset = sample_dataset(seed=seed, **settings)  # type: ignore[arg-type]
    assert dataset.timestamp is not None
    interactions = {
        "user_id": pa.DictionaryArray.from_arrays(dataset.user, dataset.user_ids),
        "item_id": pa.DictionaryArray.from_arrays(dataset.item, dataset.item_ids),
        "rating": dataset.rating,
        "timestamp": dataset.timestamp,
    }
    return write_tables(folder, pa.table(interactions), dataset.user_table(), dataset.item_table())


def write_tables(
    folder: Path, interactions: pa.Table, users: pa.Table, items: pa.Table
) -> dict[str, Path]:
    """As an export would have them: times in seconds, dates as dates, and consent last."""
    seconds = pc.divide(interactions["timestamp"], 1000)
    columns = dict(zip(items.column_names, items.columns, strict=True))
    columns["categories"] = pc.binary_join(items["categories"], "|")
    for name in set(ITEM_DATES).intersection(columns):
        columns[name] = items[name].cast(pa.timestamp("ms")).cast(pa.timestamp("s"))
    tables = {
        "interactions": interactions.drop_columns("timestamp").append_column("timestamp", seconds),
        "users": users.select(["user_id", "gender", "age", "allow_inference"]),
        "items": pa.table(columns),
    }
    folder.mkdir(parents=True, exist_ok=True)
    paths = {part: folder / f"{part}.csv" for part in tables}
    plain = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    for part, table in tables.items():
        pyarrow.csv.write_csv(table, paths[part], plain)
    return paths


def answers_of(
    random: np.random.Generator, woman: Mask, age: Ints, disclosed: float, refusing: float
) -> pa.Table:
    """What these users choose to say, as in `Dataset.user_table`."""
    silent = random.random(len(age)) >= disclosed
    refuses = silent & (random.random(len(age)) < refusing)
    consent = np.where(refuses, REFUSED, random.choice([ALLOWED, UNSTATED], len(age)))
    return pa.table(
        {
            "user_id": numbered_ids("u", len(age)),
            "allow_inference": pa.array(consent == ALLOWED, mask=consent == UNSTATED),
            "gender": pa.array(np.where(woman, "F", "M"), pa.string(), mask=silent),
            "age": pa.array(age.astype(str), pa.string(), mask=silent),
        }
    )


def numbered_ids(prefix: str, count: int, digits: int | None = None) -> pa.Array:
    """Padded, so that their order as text is their order as numbers."""
    digits = digits or len(str(count))
    return pa.array([f"{prefix}{number:0{digits}}" for number in range(1, count + 1)])


def _choose_items(
    random: np.random.Generator, woman: Mask, age: Ints, items: int, rows_per_user: float
) -> tuple[Ints, Ints]:
    """Item i is in niche `i % NICHES`, a category at one level. Low numbers are popular."""
    users = len(woman)
    taste = random.normal(0, 0.8, (users, len(LEANING), 1)) + random.normal(0, 0.5, (users, 1, 3))
    taste += np.outer(woman - 0.5, list(LEANING.values()))[:, :, None]
    taste += np.outer((age - 38) / 20, [-1, 0, 1])[:, None, :]
    odds = np.exp(taste).reshape(users, NICHES)
    draws = np.ceil(rows_per_user * random.lognormal(-0.125, 0.5, users)).astype(int)
    counts = random.multinomial(draws, odds / odds.sum(axis=1, keepdims=True))

    first = np.arange(users)[:, None] * items + np.arange(NICHES)
    pair = np.repeat(first.ravel(), counts.ravel())
    niche_size = ((items - 1 - pair % items) // NICHES + 1).astype(np.int32)
    pair += NICHES * (niche_size * random.random(len(pair), np.float32) ** 1.8).astype(np.int32)
    pair.sort()
    pair = pair[np.r_[True, pair[1:] != pair[:-1]]]
    return (pair // items).astype(np.int32), (pair % items).astype(np.int32)


def _rate(
    random: np.random.Generator, user: Ints, item: Ints, leniency: Floats, items: int
) -> Floats:
    stars = 3.55 + 0.7 * random.standard_normal(len(user), np.float32)
    stars += leniency.astype(np.float32)[user]
    stars += 0.45 * random.standard_normal(items, np.float32)[item]
    for _ in range(TRAITS):
        wants = 0.33 * random.standard_normal(len(leniency), np.float32)
        stars += wants[user] * random.standard_normal(items, np.float32)[item]
    return np.clip(stars.round(), 1, 5)


def _describe_items(random: np.random.Generator, items: int) -> tuple[pa.Array, pa.Array]:
    names, titles, categories = list(LEANING), [], []
    for number, other in enumerate(random.integers(5 * len(names), size=items)):
        field, level = divmod(number % NICHES, len(LEVELS))
        titles.append(f"{LEVELS[level]} role in {names[field]} #{number + 1}")
        categories.append(sorted({names[field], *names[other : other + 1]}))
    return pa.array(titles), pa.array(categories)
