"""Get the image that a reference should point at, from the sources or a registry, and point it there."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from .._deploy.retention import prune_images
from .._docker.spec import Image
from .._errors import BrainError, Fault, Refused
from .._host.session import Session
from .._wording import name_some
from . import labels, registry, tags
from .builder import build_image, differs_in_stamps_alone
from .clones import Clones
from .context import Context, gather
from .pins import pins_in_force
from .planning import declaration, reference_of
from .pointing import point
from .report import ImageReport
from .section import remember, store, stored
from .settings import USUAL, Sources, parse_sources


@dataclass(frozen=True)
class Candidate:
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


class Supply:
    """`builds` is false on a host that pulls what the builder of `brain_sources` pushed."""

    def __init__(self, session: Session, *, builds: bool = True, force: bool = False) -> None:
        self.session, self.engine, self.force = session, session.engine, force
        self.report = ImageReport(check=session.request.check)
        self.sources, self.builds = session.host.sources or Sources(), builds
        remembered = stored(session.state, "sources")
        if remembered and not (session.request.from_inventory or session.host.sources):
            self.sources, self.builds = parse_sources(remembered["declared"]), remembered["builds"]
        usual = {target: recipe for target, recipe in USUAL.items() if self._is_cloned(target)}
        self.recipes = self.sources.recipes or usual
        self.targets = {reference_of(session.host, target): target for target in self.recipes}
        self._check_references()

    def _is_cloned(self, target: str) -> bool:
        """With no `brain_sources`, an older host's clones are built, unless the image is a registry's."""
        cloned = (self.session.layout.src / USUAL[target].repositories[0]).is_dir()
        return cloned and not registry.names_registry(reference_of(self.session.host, target))

    def _check_references(self) -> None:
        problems = []
        if len(self.targets) < len(self.recipes):
            problems.append("memory and the brains need images of different names")
        for reference in self.targets:
            if "@" in reference:
                problems.append(f"cannot build {reference}; name the image by a tag")
            elif self.sources.builder and not registry.names_registry(reference):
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
                    context = gather(recipe, checkouts, self.session.layout)
                except OSError as error:
                    raise BrainError(f"cannot read the sources of {reference}: {error}") from error
                image = self._built(reference, context, tagged)
            elif ask_registry and registry.is_from_registry(self.engine, reference, self.report.notes):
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
            self.report.notes.append(f"The sources of {reference} are those of image {tags.short(earlier.id)}.")
            return earlier
        why = "asked for" if self.force else "its sources changed" if tagged else "not on this host"
        self.report.changes[f"build {reference}"] = [why, f"{len(context.files)} files"]
        if session.request.check:
            return None
        session.begin_changes()
        session.request.progress("", f"building {reference}")
        image = build_image(session, reference, context, cache=not self.force)
        commits = ", ".join(f"{name} {commit}" for name, commit in context.commits.items())
        session.journal.add(reference, f"built {tags.short(image.id)}", commits)
        if tagged and labels.CONTEXT in tagged.labels and differs_in_stamps_alone(image, tagged):
            self.report.notes.append(f"The changes to the sources of {reference} do not reach the image.")
            remember(self.session.state, "equivalent", reference, [digest, tagged.id])
            return tagged
        return image

    def _built_before(self, reference: str, digest: str, tagged: Image | None) -> Image | None:
        equivalent = stored(self.session.state, "equivalent").get(reference)
        if tagged and (tagged.labels.get(labels.CONTEXT) == digest or equivalent == [digest, tagged.id]):
            return tagged
        rows = tags.kept(self.engine, self.session.host.prefix).values()
        same = [
            row
            for row in rows
            if (row["Labels"] or {}).get(labels.CONTEXT) == digest or equivalent == [digest, row["Id"]]
        ]
        return self.engine.image(max(same, key=lambda row: row["Created"])["Id"]) if same else None

    def _pulled(self, reference: str) -> Image | None:
        session = self.session
        if reference in session.request.pending_images:
            self.report.changes[f"pull {reference}"] = ["the builder pushes another image"]
            return None
        newest = registry.newest(self.engine, reference)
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
            self.report.changes[f"tag {reference}"] = [tags.short(image.id) if image else "the new image"]
            if session.request.check:
                self.report.pending_images.append(reference)
            elif image:
                point(session, reference, image.id, "it is the newest")
        if self.pushes and reference in self.targets and not (image and registry.has(self.engine, reference, image.id)):
            self.report.changes[f"push {reference}"] = ["for the other hosts"]
            if not session.request.check:
                session.begin_changes()
                self.engine.push(*tags.repository_and_tag(reference))
                session.journal.add(reference, "pushed", "for the other hosts")
        remember(self.session.state, "unproven", reference, None)

    def mark_supplied(self, reference: str) -> None:
        """From now on `site` leaves this image alone, until its declaration changes."""
        host = self.session.host
        if host.sources and (target := self.targets.get(reference)):
            remember(self.session.state, "supplied", target, declaration(host, host.sources, target))

    def finish(self) -> ImageReport:
        session = self.session
        if not session.request.check:
            if session.request.from_inventory:
                declared = self.sources.declared
                store(session.state, "sources", {"declared": declared, "builds": self.builds} if declared else {})
            session.save()
            if self.report.changed:
                prune_images(session)
        return self.report
