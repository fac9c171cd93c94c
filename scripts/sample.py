"""Write the simulated logs that the quickstart, the tutorials and the guides use.

    python -m scripts.sample DIR

| File in DIR | Holds |
|---|---|
| answers.csv, answers_truth.csv | Transcriptions of 60 short recordings, and their true text. |
| first.csv, more.csv, gold.csv | The same work as two Mechanical Turk exports, and 20 of the true texts. |
| labels.csv, labels_truth.csv, labels_gold.csv | Labels of 300 photos, all true labels, and 60 of them. |
| ratings.csv, ratings_truth.csv | Ratings of 80 synthetic voices, and their true quality. |

The docs show the output for these logs, so all randomness comes from Python's own `random`, which does not
depend on the version of any library. The error rates are made up, to give each tutorial something to find.
"""

import random
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

SENTENCES = """\
The ferry leaves at nine, so we should meet by the harbour wall.
Please put the flour and the sugar back on the top shelf.
We waited an hour for the bus and then walked the whole way home.
There is a hole in the fence where the sheep keep getting through.
She bought two pears, a loaf of bread and a piece of cheese.
The weather should be fine by the end of the week.
I can't hear you very well, could you write it down for me?
They left their coats in the hall and went straight to the kitchen.
The road to the old mill is closed until the bridge is mended.
Turn right at the church and you will see the sea ahead of you.
My son won first prize for his painting of a grey horse.
The mail usually comes at eight, but today it was late.
We need four new chairs and a longer table for the meeting.
He knew the way through the wood even on the darkest night.
The plane was due at noon and landed a little after two.
Would you like some tea while you wait for the doctor?
It rained so hard that the river rose over the lower field.
The shop on the corner has a sale on boots this week.
I read the whole book on the train and left it on my seat.
Our neighbours are away, so we are feeding their cat.
Don't forget to close the back gate when you take the dog out.
The children made a boat out of paper and sailed it on the pond.
You're welcome to stay for dinner if you don't mind soup.
The main road is quicker, but the coast road is much prettier.
He wore his blue shirt to the interview and got the job.
There were no seats left, so we stood at the back of the hall.
The baker starts work at four and sells out by ten.
Leave the key under the flower pot beside the stairs.
It's too cold to swim, but we could walk along the beach.
The clock in the station is always five minutes slow.
She rode her bicycle to the market and came back with a melon.
We heard the owl again last night, somewhere behind the barn.
The new bridge is made of steel and took three years to build.
Add a little salt and let the sauce simmer for half an hour.
I threw the ball too high and it stuck in the apple tree.
Their flight was cancelled, so they came by the night train.
The library is open every day except on public holidays.
He paid the fare, found a window seat and fell asleep at once.
One of the tyres is flat and the spare is in the other car.
The guests will be here by seven, and nothing is ready yet.
We picked berries all morning and made jam in the afternoon.
The lift is out of order, so you will have to use the stairs.
A strong wind blew the washing off the line and into the road.
I don't know whether the museum is open on a Monday.
The farmer sold two calves and bought a second-hand tractor.
Meet me by the fountain when the concert is over.
The path is steep, but the view from the top is worth it.
She wrote the number on her hand and then washed it off.
The kettle is on, and there are clean cups by the sink.
We missed the first scene because the car would not start.
His brother keeps bees and gives us honey every autumn.
The parcel weighs too much to go by ordinary post.
Snow fell all night, and by morning the lane had disappeared.
You can borrow my ladder as long as I have it back by Friday.
The captain said the sea would be rough beyond the point.
I ate the last piece of cake and I am not at all sorry.
The roof leaks a little whenever the wind is from the west.
They're painting the school hall, so the play has been moved.
Keep the receipt in case the shoes are the wrong size.
The sun was already low when we reached the edge of the lake.""".splitlines()

# A listener may hear either word of a pair as the other.
_SOUND_ALIKE = (
    "ferry/fairy nine/night meet/meat flour/flower hour/our whole/hole through/threw two/to pears/pairs "
    "piece/peace weather/whether week/weak hear/here write/right their/there road/rode sea/see son/sun "
    "won/one mail/male eight/ate four/for knew/new wood/would plane/plain sale/sail read/red you're/your "
    "main/mane blue/blew stairs/stares it's/its heard/herd steel/steal fare/fair guests/guessed "
    "berries/buries scene/seen weighs/ways missed/mist they're/their wait/weight hall/haul wall/well "
    "coats/goats boots/boats beach/beech lane/line rough/roof shelf/self cold/called soup/soap"
)
_SOUND_ALIKE_PAIRS = [pair.split("/") for pair in _SOUND_ALIKE.split()]
_MISHEARD_AS = dict(_SOUND_ALIKE_PAIRS) | {second: first for first, second in _SOUND_ALIKE_PAIRS}

_SPAMMER = "spammer"
_JUNK = ("good", "nice audio", "cannot hear", "asdf", "ok done", "a man is talking")
# Each honest transcriber's rate of mistakes is given as a multiple of the base rates below.
_CARELESSNESS = {
    "careful": 0.1,
    **{f"worker-{number:02}": 0.6 + 0.12 * number for number in range(1, 10)},
    "hurried": 2.6,
}
_MISHEARING_RATE = 0.25  # This applies to words that sound like another.
_OMISSION_RATE = 0.03  # This applies to words of up to three letters.
_TYPO_RATE = 0.05  # This applies to words of five letters or more.
_NO_PUNCTUATION_RATE = 0.25  # This applies to a whole answer.
_ANSWERS_PER_TASK = 5
_ANSWERS_IN_FIRST_EXPORT = 2

_ANIMALS = ("cat", "dog", "fox", "wolf")
_LOOKS_LIKE = {"cat": "fox", "dog": "wolf", "fox": "dog", "wolf": "dog"}
_PHOTOS = 300
_GOLD_PHOTOS = 60
_LABELS_PER_PHOTO = 4
# Each labeller recognises the animal with this probability. The guesser picks any of the four.
_LABEL_ACCURACY = {"ana": 0.97, "ben": 0.9, "cai": 0.85, "dee": 0.8, "eli": 0.75, "fay": 0.7, "gus": 0.9}
_GUESSER = "guesser"
_NEVER_SAYS_WOLF = "gus"

_VOICES = 80
_RATINGS_PER_VOICE = 5
_LOWEST_RATING = 0
_HIGHEST_RATING = 10


@dataclass(frozen=True)
class Rater:
    """A simulated rater, whose rating is bias + slope × truth + normal noise.

    Attributes:
        bias: The mean rating that they give to a voice whose true quality is 0.
        slope: How much their rating rises with each point of true quality.
        noise: The standard deviation of the noise.
    """

    bias: float
    slope: float
    noise: float


_RATERS = {
    "precise": Rater(bias=0, slope=1, noise=0.4),
    "steady-1": Rater(bias=0, slope=1, noise=0.9),
    "steady-2": Rater(bias=0, slope=1, noise=0.9),
    "generous": Rater(bias=2, slope=1, noise=0.9),
    "harsh": Rater(bias=-2, slope=1, noise=0.9),
    "noisy": Rater(bias=0, slope=1, noise=1.8),
    "random": Rater(bias=5, slope=0, noise=3),
    "always-7": Rater(bias=7, slope=0, noise=0),
}


def with_typo(word: str, generator: random.Random) -> str:
    """Return the word with two inner letters dropped or swapped, or with one doubled."""
    position = generator.randrange(1, len(word) - 1)
    first = word[position]
    second = word[position + 1]
    replacement = generator.choice(("", second + first, first + first + second))
    return word[:position] + replacement + word[position + 2 :]


def typed_word(word: str, carelessness: float, generator: random.Random) -> str:
    """Return what a transcriber types for one word, which is empty if they leave it out."""
    draw = generator.random() / carelessness
    if word in _MISHEARD_AS and draw < _MISHEARING_RATE:
        return _MISHEARD_AS[word]
    if len(word) <= 3 and draw < _OMISSION_RATE:
        return ""
    if len(word) >= 5 and draw < _TYPO_RATE:
        return with_typo(word, generator)
    return word


def transcription(sentence: str, worker: str, generator: random.Random) -> str:
    """Return what a worker types on hearing a sentence."""
    if worker == _SPAMMER:
        return generator.choice(_JUNK)
    carelessness = _CARELESSNESS[worker]
    text = re.sub(r"[\w']+", lambda word: typed_word(word[0], carelessness, generator), sentence)
    text = " ".join(text.split())
    if generator.random() <= carelessness * _NO_PUNCTUATION_RATE:
        return re.sub("[,.?]", "", text.lower())
    return text


def text_tables() -> dict[str, pd.DataFrame]:
    """Return the transcription log and the tables that go with it, by file name."""
    generator = random.Random(0)
    clips = {f"clip-{number:02}": sentence for number, sentence in enumerate(SENTENCES, start=1)}
    rows = []
    for task, sentence in clips.items():
        for worker in generator.sample([*_CARELESSNESS, _SPAMMER], _ANSWERS_PER_TASK):
            rows.append((task, worker, transcription(sentence, worker, generator)))
    log = pd.DataFrame(rows, columns=["task", "worker", "output"])
    truth = pd.DataFrame(clips.items(), columns=["task", "output"])

    export = log.set_axis(["HITId", "WorkerId", "Answer.text"], axis=1)
    export["AssignmentId"] = "A" + log.index.astype(str)
    is_in_first_export = log.groupby("task").cumcount() < _ANSWERS_IN_FIRST_EXPORT
    return {
        "answers": log,
        "answers_truth": truth,
        "first": export[is_in_first_export],
        "more": export[~is_in_first_export],
        "gold": truth[::3],
    }


def label(animal: str, worker: str, generator: random.Random) -> str:
    """Return the label that a worker gives to a photo of an animal."""
    if worker == _GUESSER:
        return generator.choice(_ANIMALS)
    if worker == _NEVER_SAYS_WOLF and animal == "wolf":
        return "dog"
    if generator.random() < _LABEL_ACCURACY[worker]:
        return animal
    # Half of the mistakes go to the look-alike, and the rest to any other animal.
    if generator.random() < 0.5:
        return _LOOKS_LIKE[animal]
    return generator.choice([other for other in _ANIMALS if other != animal])


def label_tables() -> dict[str, pd.DataFrame]:
    """Return the label log, its truth and its gold, by file name."""
    generator = random.Random(0)
    photos = {f"photo-{number:03}": generator.choice(_ANIMALS) for number in range(1, _PHOTOS + 1)}
    rows = []
    for task, animal in photos.items():
        for worker in generator.sample([*_LABEL_ACCURACY, _GUESSER], _LABELS_PER_PHOTO):
            rows.append((task, worker, label(animal, worker, generator)))
    log = pd.DataFrame(rows, columns=["task", "worker", "label"])
    truth = pd.DataFrame(photos.items(), columns=["task", "label"])
    return {"labels": log, "labels_truth": truth, "labels_gold": truth.tail(_GOLD_PHOTOS)}


def rating(quality: float, rater: Rater, generator: random.Random) -> int:
    """Return the whole number on the scale that a rater gives to a voice of this true quality."""
    perceived = rater.bias + rater.slope * quality + generator.gauss(0, rater.noise)
    return min(max(round(perceived), _LOWEST_RATING), _HIGHEST_RATING)


def rating_tables() -> dict[str, pd.DataFrame]:
    """Return the rating log and its truth, by file name."""
    generator = random.Random(0)
    voices = {f"voice-{number:02}": round(generator.uniform(1, 9), 1) for number in range(1, _VOICES + 1)}
    rows = []
    for task, quality in voices.items():
        for worker in generator.sample(list(_RATERS), _RATINGS_PER_VOICE):
            rows.append((task, worker, rating(quality, _RATERS[worker], generator)))
    log = pd.DataFrame(rows, columns=["task", "worker", "quality"])
    truth = pd.DataFrame(voices.items(), columns=["task", "quality"])
    return {"ratings": log, "ratings_truth": truth}


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    tables = text_tables() | label_tables() | rating_tables()
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)


if __name__ == "__main__":
    main()
