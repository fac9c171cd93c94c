"""The quickstart's log: a simulated crowd types what it hears in sixty short recordings.

    python -m scripts.sample DIR

writes DIR/answers.csv and DIR/answers_truth.csv, and for docs/guide.md the same crowd's work as two exports
from Mechanical Turk, first.csv and more.csv, with gold.csv.
"""

import random
import re
import sys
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

_SOUND_ALIKE = (
    "ferry/fairy nine/night meet/meat flour/flower hour/our whole/hole through/threw two/to pears/pairs "
    "piece/peace weather/whether week/weak hear/here write/right their/there road/rode sea/see son/sun "
    "won/one mail/male eight/ate four/for knew/new wood/would plane/plain sale/sail read/red you're/your "
    "main/mane blue/blew stairs/stares it's/its heard/herd steel/steal fare/fair guests/guessed "
    "berries/buries scene/seen weighs/ways missed/mist they're/their wait/weight hall/haul wall/well "
    "coats/goats boots/boats beach/beech lane/line rough/roof shelf/self cold/called soup/soap"
)
MISHEARD = {a: b for pair in _SOUND_ALIKE.split() for a, b in (pair.split("/"), pair.split("/")[::-1])}
# How often each worker slips, against an ordinary one. Any real log has a worker like the last.
WORKERS = {
    "careful": 0.1,
    **{f"worker-{i:02}": 0.6 + 0.12 * i for i in range(1, 10)},
    "hurried": 2.6,
    "spammer": None,
}
_JUNK = ("good", "nice audio", "cannot hear", "asdf", "ok done", "a man is talking")
_ANSWERS_EACH = 5


def typed(sentence: str, slips: float, dice: random.Random) -> str:
    def retype(match: re.Match[str]) -> str:
        word, luck = match[0], dice.random() / slips
        if word in MISHEARD and luck < 0.25:
            return MISHEARD[word]
        if len(word) <= 3 and luck < 0.03:
            return ""
        if len(word) > 4 and luck < 0.05:
            at = dice.randrange(1, len(word) - 1)
            return (
                word[:at]
                + dice.choice(("", word[at + 1] + word[at], word[at] * 2 + word[at + 1]))
                + word[at + 2 :]
            )
        return word

    text = " ".join(re.sub(r"[\w']+", retype, sentence).split())
    return text if dice.random() > slips / 4 else re.sub("[,.?]", "", text.lower())


def sample(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The log and its truth."""
    dice, rows = random.Random(seed), []
    truth = pd.DataFrame({"task": [f"clip-{i + 1:02}" for i in range(len(SENTENCES))], "output": SENTENCES})
    for task, sentence in truth.to_numpy():
        for worker in dice.sample(list(WORKERS), _ANSWERS_EACH):
            slips = WORKERS[worker]
            rows.append((task, worker, typed(sentence, slips, dice) if slips else dice.choice(_JUNK)))
    return pd.DataFrame(rows, columns=["task", "worker", "output"]), truth


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    log, truth = sample()
    export = log.set_axis(["HITId", "WorkerId", "Answer.text"], axis=1).assign(
        AssignmentId="A" + log.index.astype(str)
    )
    is_first = log.groupby("task").cumcount() < 2
    tables = {
        "answers": log,
        "answers_truth": truth,
        "first": export[is_first],
        "more": export[~is_first],
        "gold": truth[::3],
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)


if __name__ == "__main__":
    main()
