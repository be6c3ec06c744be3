"""Each tensor with its declaration and all of its accesses."""

from typing import NamedTuple

from loopfold.adt import Alloc, Program, Refused, Store, Tensor
from loopfold.translators.analyses.accesses import Access, accesses, touches
from loopfold.translators.analyses.sites import (
    Path,
    Site,
    find_alloc,
    find_store,
    onwards,
    siblings,
    sites_along,
    sites_of,
    top_level,
)


class Lifetime(NamedTuple):
    """One tensor. Two temporaries of the same name, in different scopes, are two."""

    tensor: Tensor
    alloc: Site | None
    """None for a parameter."""
    uses: list[Access]

    @property
    def reads(self) -> list[Access]:
        """The uses that read."""
        return [access for access in self.uses if not access.writes]

    @property
    def writes(self) -> list[Access]:
        """The uses that write."""
        return [access for access in self.uses if access.writes]


def temporaries(program: Program) -> list[Lifetime]:
    """Every temporary, in program order."""
    sites = top_level(program)
    found = {site.path: Lifetime(site.alloc.tensor, site, []) for site in sites_of(Alloc, *sites)}
    outermost = {life.tensor: path for path, life in found.items() if len(path) == 1}
    for access in accesses(*sites) if found else ():
        if path := access.home.path if access.home else outermost.get(access.tensor):
            found[path].uses.append(access)
    return list(found.values())


def lifetime(program: Program, tensor: Tensor, at: Path = ()) -> Lifetime:
    """A parameter, or the temporary that is in sight at a path."""
    for holder in sites_along(program, at) if at else ():
        for site in siblings(program, holder):
            match site.statement:
                case Alloc(declared) if declared is tensor and site.path <= at:
                    return declared_at(program, site)
    return Lifetime(tensor, None, _uses(tensor, top_level(program)))


def declared_at(program: Program, site: Site) -> Lifetime:
    """The temporary that an Alloc makes."""
    tensor = site.alloc.tensor
    return Lifetime(tensor, site, _uses(tensor, onwards(program, site)[1:]))


def _uses(tensor: Tensor, scope: list[Site]) -> list[Access]:
    users = (site for site in scope if tensor in touches(site.statement))
    return [access for access in accesses(*users) if access.tensor is tensor]


def find_tensor(program: Program, name: str) -> Lifetime:
    """The parameter or temporary `"T"`, or with `"T#1"` the tensor of the second store to a `T`."""
    parameters = {param.tensor.name: param.tensor for param in program.params}
    if name.strip() in parameters:
        return lifetime(program, parameters[name.strip()])
    try:
        site = find_store(program, name) if "#" in name else find_alloc(program, name)
    except Refused:
        names = [*parameters, *dict.fromkeys(life.tensor.name for life in temporaries(program))]
        if name.partition("#")[0].strip() not in names:
            listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
            raise Refused(f"there is no tensor {name!r}; choose from {listed}") from None
        site = find_store(program, name)  # Temporaries of one name are told apart by their stores.
    assert isinstance(site.statement, Store | Alloc)
    return lifetime(program, site.statement.tensor, site.path)
