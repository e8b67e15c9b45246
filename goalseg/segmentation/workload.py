"""The workload state: all that is learned from a log itself, with no labels."""

from dataclasses import dataclass, field

from goalseg.features import counts, habits
from goalseg.features.counts import Counts
from goalseg.features.habits import Habits
from goalseg.segmentation.lanes import new_votes
from goalseg.sql.sightings import Sightings


@dataclass
class Workload:
    """Joins and columns seen, votes on lanes, and habits. Each part is capped in size, and merges by adding up."""

    sightings: Sightings = field(default_factory=Sightings)
    votes: Counts = field(default_factory=new_votes)
    habits: Habits = field(default_factory=habits.empty)

    def merge(self, other: "Workload") -> "Workload":
        """Add another log's state to this one, and return this one."""
        self.sightings.merge(other.sightings)
        counts.add(self.votes, other.votes)
        counts.add(self.habits.clients, other.habits.clients)
        counts.add(self.habits.shapes, other.habits.shapes)
        habits.update_paces(self.habits)
        return self
