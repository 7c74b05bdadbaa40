"""Ratings of any size with structure that a model can learn, for the benchmarks of speed.

On data without structure a model learns little but popularity, and its lists can skip most of the
catalogue, which flatters every timing. Here items belong to topics, and each user returns to a
few topics, often several times in a row. A rating depends on how well the item suits the user's
taste. Gender and age tilt the choice of topics and the ratings, so there is a gap to correct.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

ITEMS, CATEGORIES, TOPICS_PER_CATEGORY, TRAITS = 200_000, 12, 8, 6
TOPICS = CATEGORIES * TOPICS_PER_CATEGORY
ROWS_PER_USER = 40
HOME_TOPICS = np.array([0.45, 0.25, 0.15])
"""The shares of a user's visits that go to their favourite topics. The rest go anywhere."""
YEAR_2024, YEAR = 1_704_067_200, 366 * 86_400
USERS_PER_PART = 50_000


def write_ratings(folder: Path, rows: int, items: int = ITEMS, seed: int = 0) -> dict[str, Path]:
    """Write about `rows` ratings as the CSV files `interactions`, `users` and `items`."""
    random = np.random.default_rng(seed)
    n_users = rows // ROWS_PER_USER
    woman = random.random(n_users) < 0.4
    age = np.clip(18 + random.gamma(4, 5, n_users), 18, 70).astype(int)
    catalogue = Catalogue(random, items)
    paths = {part: folder / f"{part}.csv" for part in ("interactions", "users", "items")}
    with paths["interactions"].open("wb") as file:
        for first in range(0, n_users, USERS_PER_PART):
            users = np.arange(first, min(first + USERS_PER_PART, n_users))
            ratings = catalogue.ratings(random, users, woman[users], age[users])
            _write(ratings, file, header=first == 0)
    gender = np.where(woman, "F", "M")
    _write({"user_id": _ids("u", np.arange(n_users)), "gender": gender, "age": age}, paths["users"])
    _write(catalogue.described(), paths["items"])
    return paths


class Catalogue:
    """Item i has topic `i % TOPICS`, and low numbers are popular."""

    def __init__(self, random: np.random.Generator, items: int) -> None:
        self.topic = np.arange(items) % TOPICS
        self.traits = random.normal(0, 0.7, (TOPICS, TRAITS))[self.topic]
        self.traits += random.normal(0, 0.7, (items, TRAITS))
        self.quality = random.normal(0, 0.4, items)
        by_category = random.normal(0, 0.4, (2, CATEGORIES))
        self.gender_lean, self.age_lean = by_category.repeat(TOPICS_PER_CATEGORY, axis=1)

    def ratings(self, random, users, woman, age) -> dict:
        user, item = self._visits(random, woman, age)
        taste = random.normal(0, 0.3, (len(users), TRAITS))
        leniency = random.normal(0, 0.35, len(users)) + 0.12 * woman + 0.003 * (age - 38)
        stars = 3.45 + leniency[user] + self.quality[item] + random.normal(0, 0.5, len(user))
        stars += np.vecdot(taste[user], self.traits[item])
        moment = np.sort(user * YEAR + random.integers(YEAR, size=len(user))) % YEAR
        return {
            "user_id": _ids("u", users[user]),
            "item_id": _ids("i", item),
            "rating": stars.round().clip(1, 5).astype(int),
            "timestamp": YEAR_2024 + moment,
        }

    def described(self) -> dict:
        numbers = np.arange(len(self.topic))
        return {
            "item_id": _ids("i", numbers),
            "title": _ids("About topic", self.topic),
            "categories": _ids("c", self.topic // TOPICS_PER_CATEGORY),
        }

    def _visits(self, random, woman, age):
        """Users and items in the order of the visits, with no pair twice."""
        liking = np.outer(woman - 0.4, self.gender_lean) + np.outer((age - 38) / 20, self.age_lean)
        liking += random.gumbel(size=liking.shape)
        home = np.argsort(-liking, axis=1)[:, : len(HOME_TOPICS)]
        # A few draws repeat an earlier one, so the total stays just under `rows`.
        counts = np.ceil(1.045 * ROWS_PER_USER * random.lognormal(-0.18, 0.6, len(woman))).astype(
            int
        )
        user = np.repeat(np.arange(len(woman)), counts)
        choice = np.searchsorted(HOME_TOPICS.cumsum(), random.random(len(user)))
        at_home = choice < len(HOME_TOPICS)
        topic = random.integers(TOPICS, size=len(user))
        topic[at_home] = home[user[at_home], choice[at_home]]
        moves_on = (random.random(len(user)) < 0.5) | (np.diff(user, prepend=-1) > 0)
        topic = topic[np.maximum.accumulate(np.where(moves_on, np.arange(len(user)), 0))]
        per_topic = len(self.topic) // TOPICS
        rank = (3 * (1 + per_topic / 3) ** random.random(len(user)) - 3).astype(int)  # Zipf's law
        item = rank * TOPICS + topic
        first = np.sort(np.unique(user * len(self.topic) + item, return_index=True)[1])
        return user[first], item[first]


def _ids(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def _write(columns: dict, to: object, *, header: bool = True) -> None:
    plain = pyarrow.csv.WriteOptions(
        include_header=header, quoting_style="none", quoting_header="none"
    )
    pyarrow.csv.write_csv(pa.table(columns), to, plain)
