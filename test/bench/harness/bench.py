"""What a topic's run() is handed."""
import statistics
from dataclasses import dataclass
from typing import Optional

from harness.server import Cluster


@dataclass
class Row:
    """The target applies to the ratio, or to the value where there is no peer."""
    topic: str
    work: str
    value: Optional[float]  # None if it was not measured
    unit: str
    at_least: Optional[float] = None
    at_most: Optional[float] = None
    peer: Optional[str] = None
    peer_value: Optional[float] = None
    ratio: Optional[float] = None
    ratio_is: Optional[str] = None
    headline: bool = False

    @property
    def verdict(self):
        judged = self.value if self.ratio is None else self.ratio
        if judged is None:
            return 'not measured'
        if self.at_least is not None:
            return 'met' if judged >= self.at_least else 'short'
        if self.at_most is not None:
            return 'met' if judged <= self.at_most else 'short'
        return ''


def median(samples):
    """Of numbers, or field by field of named tuples such as Cost."""
    if isinstance(samples[0], tuple):
        return type(samples[0])(*map(statistics.median, zip(*samples)))
    return statistics.median(samples)


class Bench:
    def __init__(self, topic, scale, rounds, results):
        self.topic = topic
        self.scale = scale
        self.round_count = rounds
        self.results = results
        self.rows = []
        self.clusters = []

    def scaled(self, count, least=1):
        """Pass every size through this, so that SCALE shrinks it."""
        return max(least, round(count * self.scale))

    def cluster(self, **settings):
        """Starts a cluster, which is removed when the topic ends."""
        self.clusters.append(Cluster(self.results / f'{self.topic}-{len(self.clusters) + 1}.log', settings))
        return self.clusters[-1]

    def database(self, setup=None):
        """A new database on the topic's first cluster, which is started if need be."""
        return (self.clusters[0] if self.clusters else self.cluster()).database(setup)

    def rounds(self, *contenders, turns=1):
        """Calls the contenders in turn, and gives the median of what each returned.

        The first round only warms up, and each round starts with another contender.
        Several short `turns` in a round keep a passing disturbance out of the median.
        """
        samples: list[list] = [[] for _ in contenders]
        for first in range(self.round_count * turns + 1):
            for step in range(len(contenders)):
                turn = (first + step) % len(contenders)
                samples[turn].append(contenders[turn]())
        return [median(sample[1:]) for sample in samples]

    def faster(self, work, ours, peer, theirs, unit='us', at_least=None, headline=False):
        """A row for two times: how many times as fast ours is.  A headline row is in the chart."""
        self.rows.append(Row(self.topic, work, ours, unit, at_least=at_least, peer=peer, peer_value=theirs,
                             ratio=theirs / ours, ratio_is='as fast', headline=headline))

    def costs(self, work, ours, peer, theirs, unit='us', at_most=None):
        """A row for two times or sizes: how many times as much ours takes."""
        self.rows.append(Row(self.topic, work, ours, unit, at_most=at_most, peer=peer, peer_value=theirs,
                             ratio=ours / theirs, ratio_is='the cost'))

    def rate(self, work, ours, peer, theirs, unit='/s', at_least=None, headline=False):
        """As faster(), for two rates."""
        self.rows.append(Row(self.topic, work, ours, unit, at_least=at_least, peer=peer, peer_value=theirs,
                             ratio=ours / theirs, ratio_is='as fast', headline=headline))

    def figure(self, work, value, unit, at_least=None, at_most=None):
        """A row with no peer."""
        self.rows.append(Row(self.topic, work, value, unit, at_least=at_least, at_most=at_most))

    def not_measured(self, work, peer):
        """A row for a peer that is not at hand."""
        self.rows.append(Row(self.topic, work, None, '', peer=peer))

    def close(self):
        for cluster in self.clusters:
            cluster.stop()
