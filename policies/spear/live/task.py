"""One search, from the snapshot that asks for it to its best answer so far."""

from collections.abc import Iterator
from dataclasses import dataclass

from schedd.policies.safety.guard import Guard, enforce
from schedd.policies.spear.live.answer import choices_in
from schedd.policies.spear.live.guide import Guide
from schedd.policies.spear.live.remainder import foremost_jobs
from schedd.policies.spear.live.search import Search, SearchConfig
from schedd.sim.compiled import Table
from schedd.sim.occupancy import Occupancy
from schedd.sim.plan import Policy
from schedd.sim.snapshot import Snapshot


@dataclass(eq=False)
class SearchTask:
    snapshot: Snapshot
    occupancy: Occupancy
    decima: Policy
    guide: Guide
    config: SearchConfig
    seed: int
    last: Search | None
    search: Search | None = None
    choices: Table | None = None
    """Replaced whenever the search finds better. Other threads read only this."""

    def work(self) -> Iterator[None]:
        """Pauses after each edit that it tries."""
        snapshot = self.snapshot
        promises = enforce(snapshot, self.decima.plan(snapshot), Guard())
        if not len(foremost := foremost_jobs(snapshot, promises.order)):
            return
        search = self.search = Search(
            snapshot, self.occupancy, promises, foremost, self.guide, self.config, self.seed
        )
        published, last, self.last = None, self.last, None
        if last:
            search.offer(last)
        has_more = True
        while has_more:
            has_more = search.step()
            if search.best is not published:
                published = search.best
                self.choices = choices_in(published.steps, search.left.stages, snapshot)
            yield
