"""The figures of the published worked examples that `fixtures/README.md` credits."""

import csv

import pytest

import sqlnb
from tests.conftest import FIXTURES


@pytest.fixture
def people(db):
    cells = [line.split() for line in (FIXTURES / "people.txt").read_text().splitlines() if line]
    job, eyes, country, label = zip(*cells, strict=True)
    db.table("person", job=["dentist"], eyes=["hazel"], country=["italy"])
    return db.table("people", job=job, eyes=eyes, country=country, label=list(map(int, label)))


def test_people(db, people):
    model = sqlnb.train(db.con, "m", people, target="label")
    assert db.rows('SELECT "class", n, prior FROM m_class_counts', by="class") == [
        {"class": 0, "n": 8, "prior": pytest.approx(0.4)},
        {"class": 1, "n": 12, "prior": pytest.approx(0.6)},
    ]
    joint = {
        (r["value"], r["class"]): r["smoothed_n"] for r in db.rows("SELECT * FROM m_joint_counts")
    }
    values = ["dentist", "hazel", "italy"]
    assert [[joint[value, k] for value in values] for k in (0, 1)] == [[4, 6, 3], [5, 2, 6]]
    (row,) = db.rows(model.predict("person", probabilities=True))
    assert [row["probability_0"], row["probability_1"]] == pytest.approx([0.6707, 0.3293], abs=5e-5)


def test_people_smoothed_as_in_the_article(db, people):
    model = sqlnb.train(db.con, "m", people, target="label", smoothing="features")
    (row,) = db.rows(model.predict("person"))
    assert (row["prediction"], row["probability"]) == (0, pytest.approx(0.6698, abs=5e-5))


def test_people_as_the_file_stands(duck):
    file = sqlnb.File(FIXTURES / "people.txt", header=False)
    model = sqlnb.train(duck.con, "m", file, target="column4")
    person = "SELECT 'dentist' AS column1, 'hazel' AS column2, 'italy' AS column3"
    assert duck.rows(model.predict(person))[0]["probability"] == pytest.approx(0.6707, abs=5e-5)


PRIORS = {"technology": 0.2, "sales": 0.4, "finance": 0.4}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {"alpha": 0},
            {"data analyst manager": [0.9643, 0, 0.03571], "junior data analyst": [0, 0, 1]},
        ),
        ({"alpha": 1}, {"junior data analyst": [0.7431, 0.00926, 0.2477]}),
        ({"priors": PRIORS}, {"junior data analyst": [0.59335, 0.01109, 0.39556]}),
    ],
)
def test_job_titles(db, options, expected):
    with (FIXTURES / "job_titles.csv").open() as file:
        rows = list(csv.DictReader(file))
    jobs = db.table("jobs", {name: [row[name] for row in rows] for name in rows[0]})
    features = {"job_title": "bernoulli"}
    result = sqlnb.classify(
        db.con, jobs, target="job_category", features=features, probabilities=True, **options
    )
    found = {row["job_title"]: [row[f"probability_{c}"] for c in PRIORS] for row in db.rows(result)}
    assert len(found) == 2
    for title, probabilities in expected.items():
        assert found[title] == pytest.approx(probabilities, abs=5e-5)
