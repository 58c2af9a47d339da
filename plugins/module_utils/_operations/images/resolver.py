"""Get the image that a reference should point at, from the sources or a registry, and move the tag."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ..._base.errors import BrainError, Fault, Refused
from ..._base.text import name_some
from ..._deploy.retention import prune_images
from ..._docker import images
from ..._docker.fleet import survey
from ..._docker.spec import Image
from ..._plan.images import declaration, reference_of
from ..._session.report import Report
from ..._session.session import Session
from ..._settings.sources import USUAL, Sources, parse_sources
from ..._state.images import StoredSources
from ..._state.pins import drop_pins, pins_in_force
from .builder import build_image, differs_only_in_source_labels
from .clones import Clones, ImageReport
from .context import Context, gather


@dataclass(frozen=True)
class Candidate:
    """The image that a reference should point at next."""

    reference: str
    # None in a check run, for an image that has yet to be built or pulled.
    image: Image | None
    # What the reference points at now.
    tagged: Image | None

    @property
    def tagged_id(self) -> str:
        return self.tagged.id if self.tagged else ""

    @property
    def is_new(self) -> bool:
        return self.image is None or self.image.id != self.tagged_id


class ImageResolver:
    """`builds` is false on a host that pulls what the builder of `brain_sources` pushed."""

    def __init__(self, session: Session, *, builds: bool = True, force: bool = False) -> None:
        self.session, self.engine, self.force = session, session.engine, force
        self.report = ImageReport(check=session.request.check)
        self.sources, self.builds = session.host.sources or Sources(), builds
        remembered = session.state.features.images.sources
        if remembered.declared and not (session.request.from_inventory or session.host.sources):
            self.sources, self.builds = parse_sources(remembered.declared), remembered.builds
        usual = {target: recipe for target, recipe in USUAL.items() if self._is_cloned(target)}
        self.recipes = self.sources.recipes or usual
        self.targets = {reference_of(session.host, target): target for target in self.recipes}
        self._check_references()

    def _is_cloned(self, target: str) -> bool:
        """With no `brain_sources`, an older host's clones are built, unless the image is a registry's."""
        cloned = (self.session.layout.src / USUAL[target].repositories[0]).is_dir()
        return cloned and not images.names_registry(reference_of(self.session.host, target))

    def _check_references(self) -> None:
        problems = []
        if len(self.targets) < len(self.recipes):
            problems.append("memory and the brains need images of different names")
        for reference in self.targets:
            if "@" in reference:
                problems.append(f"cannot build {reference}; name the image by a tag")
            elif self.sources.builder and not images.names_registry(reference):
                problems.append(f"a builder pushes {reference}, so its name must start with the registry's host")
        if problems:
            raise Refused(Fault("", "brain_sources", problem) for problem in problems)

    @property
    def pushes(self) -> bool:
        return self.builds and bool(self.sources.builder)

    def candidates(self, references: Collection[str], *, pull: bool, ask_registry: bool = True) -> list[Candidate]:
        """Builds or pulls what is needed. No reference moves."""
        recipes = {
            each: self.recipes[self.targets[each]] for each in references if self.builds and each in self.targets
        }
        names = (name for recipe in recipes.values() for name in recipe.repositories)
        checkouts = Clones(self.session, self.sources, self.report, pull=pull).prepare(names)
        found = []
        for reference in references:
            image = tagged = self.engine.image(reference)
            if (recipe := recipes.get(reference)) and any(checkouts[name].missing for name in recipe.repositories):
                self.report.changes[f"build {reference}"], image = ["from new clones"], None
            elif recipe:
                try:
                    context = gather(recipe, checkouts, self.session.layout, check=self.report.check)
                except OSError as error:
                    raise BrainError(f"cannot read the sources of {reference}: {error}") from error
                image = self._built(reference, context, tagged)
            elif ask_registry and images.is_from_registry(self.engine, reference, self.report.notes):
                image = self._pulled(reference)
            elif not tagged:
                continue
            self.report.images[reference] = tagged.id if tagged else None
            found.append(Candidate(reference, image, tagged))
        return found

    def _built(self, reference: str, context: Context, tagged: Image | None) -> Image | None:
        session, digest = self.session, context.digest
        if context.left_out:
            self.report.notes.append(f"Left out of {reference} as secrets: {name_some(context.left_out)}.")
        if not self.force and (earlier := self._built_before(reference, digest, tagged)):
            self.report.notes.append(f"{images.title(reference, earlier.id)} was built from these sources already.")
            return earlier
        why = "asked for" if self.force else "its sources changed" if tagged else "not on this host"
        self.report.changes[f"build {reference}"] = [why, f"{len(context.files)} files"]
        if session.request.check:
            return None
        session.begin_changes()
        session.request.progress("", f"building {reference}")
        image = build_image(session, reference, context, cache=not self.force)
        commits = ", ".join(f"{name} {commit}" for name, commit in context.commits.items())
        session.journal.add(reference, f"built {images.short(image.id)}", commits)
        if tagged and images.CONTEXT_LABEL in tagged.labels and differs_only_in_source_labels(image, tagged):
            self.report.notes.append(f"The changes to the sources of {reference} do not reach the image.")
            self.session.state.features.images.equivalent[reference] = [digest, tagged.id]
            return tagged
        return image

    def _built_before(self, reference: str, digest: str, tagged: Image | None) -> Image | None:
        equivalent = self.session.state.features.images.equivalent.get(reference)
        if tagged and (tagged.labels.get(images.CONTEXT_LABEL) == digest or equivalent == [digest, tagged.id]):
            return tagged
        rows = images.kept(self.engine, self.session.host.prefix).values()
        same = [
            row
            for row in rows
            if (row["Labels"] or {}).get(images.CONTEXT_LABEL) == digest or equivalent == [digest, row["Id"]]
        ]
        return self.engine.image(max(same, key=lambda row: row["Created"])["Id"]) if same else None

    def _pulled(self, reference: str) -> Image | None:
        session = self.session
        if reference in session.request.pending_images:
            self.report.changes[f"pull {reference}"] = ["the builder pushes another image"]
            return None
        newest = images.newest_in_registry(self.engine, reference)
        if image := self.engine.image(newest):
            return image
        self.report.changes[f"pull {reference}"] = ["the registry has another image"]
        if session.request.check:
            return None
        session.request.progress("", f"pulling {reference}")
        self.engine.pull(newest)
        session.begin_changes()
        session.journal.add(reference, "pulled", newest)
        return self.engine.image(newest)

    def is_rolled_back_from(self, candidate: Candidate) -> bool:
        pins = pins_in_force(self.session.state).values()
        return candidate.is_new and any(candidate.image and pin.left == candidate.image.id for pin in pins)

    def promote(self, candidate: Candidate) -> None:
        """Point the reference at the candidate, here and, on a builder, in the registry."""
        session, reference, image = self.session, candidate.reference, candidate.image
        self.report.images[reference] = image.id if image else None
        if candidate.is_new:
            self.report.changes[f"tag {reference}"] = [
                f"to image {images.short(image.id)}" if image else "to the new image"
            ]
            if session.request.check:
                self.report.pending_images.append(reference)
            elif image:
                move_tag(session, reference, image.id, "it is the newest")
        if (
            self.pushes
            and reference in self.targets
            and not (image and images.registry_has(self.engine, reference, image.id))
        ):
            self.report.changes[f"push {reference}"] = ["for the other hosts"]
            if not session.request.check:
                session.begin_changes()
                self.engine.push(*images.repository_and_tag(reference))
                session.journal.add(reference, "pushed", "for the other hosts")
        self.session.state.features.images.unproven.pop(reference, None)

    def record_declaration(self, reference: str) -> None:
        """From now on `site` leaves this image alone, until its declaration changes."""
        host = self.session.host
        if host.sources and (target := self.targets.get(reference)):
            self.session.state.features.images.supplied[target] = declaration(host, host.sources, target)

    def finish(self) -> ImageReport:
        session = self.session
        self.report.absorb(session.notices)
        if not session.request.check:
            if session.request.from_inventory:
                declared = self.sources.declared
                session.state.features.images.sources = StoredSources(dict(declared), self.builds or not declared)
            session.save()
            if self.report.changed:
                prune_images(session)
        return self.report


def move_tag(session: Session, reference: str, image_id: str, why: str) -> None:
    session.begin_changes()
    if before := session.engine.image(reference):
        # Retention removes it in its time. With no tag at all, it would stay for ever.
        images.keep(session.engine, session.host.prefix, before.id)
    images.set_tag(session.engine, image_id, reference)
    if session.state.requested_images.get(reference) != image_id:
        session.state.requested_images.pop(reference, None)
    drop_pins(session.state, lambda _, pin: pin.reference == reference and not pin.left)
    session.save()
    session.journal.add(reference, f"tagged {images.short(image_id)}", why)


def revert_tag(session: Session, report: Report, reference: str, bad: str, good: str) -> bool:
    """Take the reference off a bad image once nothing runs it, or the next new or stopped brain would get it."""
    fleet = survey(session.engine, session.host.prefix, [reference, good])
    tagged, in_use = fleet.images[reference], {each.image_id for each in fleet.containers.values()}
    if "@" in reference or not (tagged and tagged.id == bad and fleet.images[good]) or bad in in_use:
        return False
    session.state.features.images.unproven[reference] = bad
    move_tag(session, reference, good, f"no brain runs {images.title(reference, bad)}")
    report.changes[f"tag {reference}"] = [f"back to {images.title(reference, good)}"]
    return True
