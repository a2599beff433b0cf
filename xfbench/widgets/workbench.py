"""The widget. It passes requests to the state and panes to the page, and decides nothing."""

from __future__ import annotations

import contextvars
import os
import secrets
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import anywidget
import traitlets
from IPython.display import display

from xfbench import runtime, verify, workers
from xfbench.analysis.arguments import whole_numbers
from xfbench.errors import ArgumentError
from xfbench.ir.kernel import Kernel
from xfbench.sharing import files, recipe
from xfbench.sharing.session import Session
from xfbench.teaching import Goal
from xfbench.views import sizes as sizing
from xfbench.widgets import actions, assets, editing, inserting, notebook, panes, sources
from xfbench.widgets.keeping import Keeper
from xfbench.widgets.picture import picture
from xfbench.widgets.state import State

#: A click waits this long for its code, which spares the nest from being drawn twice.
_CODE_SECONDS = 0.05
#: And this long for its step, so that clicks in quick succession each find the state they expect.
_STEP_SECONDS = 0.15
_PICTURE_SECONDS = 0.25
_UNATTENDED_SECONDS = 60
_open: weakref.WeakSet[Workbench] = weakref.WeakSet()


def _pane() -> Any:
    return traitlets.Unicode("").tag(sync=True)


def _sizes_in(kernel: Kernel, inputs: Any, chosen: Mapping[str, int]) -> Mapping[str, int]:
    """The sizes that the arrays among `inputs` have."""
    own = {name: chosen[name] for name in kernel.sizes if name in chosen}
    return runtime.bind(kernel, inputs, own, partial=True, spare=True).sizes


class _Opening:
    """`Workbench.open(path)` opens a recipe. On a widget, `open()` belongs to ipywidgets."""

    def __get__(self, widget: Workbench | None, owner: type[Workbench]) -> Callable[..., Any]:
        return owner if widget is None else super(Workbench, widget).open


class Workbench(anywidget.AnyWidget):
    """A kernel to transform with the mouse or from cells. Every step is drawn and proved.

    Args:
        kernel: The kernel to start from, or the path of a recipe. Without one, a start page.
        sizes: The sizes to time at. Those left out get values at which the kernel runs briefly.
        device: As for `xb.run`.
        goal: An `xb.Goal`, whose parts are marked for each state.
        reference, inputs: As for `xb.check`.
        against: Another kernel, which the Compare tab and Check hold each state against.
    """

    _esm, _css = assets.module(), assets.style()
    _identity, _toolbar, _status = _pane(), _pane(), _pane()
    _notices, _outcomes, _history = _pane(), _pane(), _pane()
    _nest, _inspector, _tabs = _pane(), _pane(), _pane()
    _source = _pane()
    _plot, _editor = traitlets.Dict().tag(sync=True), traitlets.Dict().tag(sync=True)
    #: Counts the drawings that changed something, and says whether more are to come unasked.
    _serial, _busy = traitlets.Int().tag(sync=True), traitlets.Bool().tag(sync=True)
    _work = traitlets.Dict().tag(sync=True)
    _state: State
    _closed = True

    def __init__(
        self,
        kernel: Kernel | files.PathLike | None = None,
        sizes: Mapping[str, int] | None = None,
        *,
        device: object = None,
        goal: Goal | None = None,
        reference: Callable[..., Any] | None = None,
        inputs: Mapping[str, Any] | None = None,
        against: Kernel | None = None,
    ) -> None:
        if not isinstance(goal, Goal | None):
            raise ArgumentError(f"`goal` takes an xb.Goal, not {type(goal).__name__}.")
        if not (reference is None or callable(reference) or isinstance(reference, Kernel)):
            raise ArgumentError(f"`reference` takes a function, not {type(reference).__name__}.")
        first_sizes = whole_numbers(sizes) if kernel is None else {}
        if kernel is None:
            if inputs is not None or against is not None:
                raise ArgumentError("`inputs` and `against` need a kernel to go with.")
            kernel, sizes = sources.placeholder(), None
        from_file = isinstance(kernel, str | os.PathLike)
        session = recipe.load_session(kernel) if from_file else Session(kernel)  # type: ignore[arg-type]
        chosen = sizing.checked(session.kernel, sizes or (goal and goal.sizes))
        if inputs is not None:
            chosen |= _sizes_in(session.kernel, inputs, chosen)
        session.sizes |= chosen
        if against is not None:
            verify.aligned(session.kernel, against)
        given = {"reference": reference, "inputs": inputs, "against": against}
        state = State(session, device, goal, {k: v for k, v in given.items() if v is not None})
        state.first_sizes = first_sizes
        if isinstance(kernel, str | os.PathLike):
            state.path = files.as_path(kernel)
            state.written[state.path.resolve()] = "recipe"
        cell = notebook.running()
        self._state, self._given, self._last_cell = state, session.kernel, cell.id if cell else None
        # The sizes that `inputs` have are no matter of choice.
        self._keeper = cell and Keeper(state, cell, chosen | first_sizes, fixed=inputs is not None)
        self._displayed, self._kept_by_page, self._views = False, False, 0
        self._timer: threading.Timer | None = None
        self._pictured: object = None
        # ipykernel 7.0 sends only from the context of a cell, which a new thread lacks.
        self._context = contextvars.copy_context()
        identity = secrets.token_hex(16)
        with state.lock:
            super().__init__(model_id=identity, _identity=identity, **self._page())
            self._closed = False
            state.changed = lambda: self._context.copy().run(self._resume)
        _open.add(self)
        self.on_msg(self._receive)
        if shell := notebook.shell():
            shell.events.register("pre_run_cell", self._before_cell)
            shell.events.register("post_run_cell", self._after_cell)
        self._resume()

    open = _Opening()  # type: ignore[assignment]

    @property
    def kernel(self) -> Kernel:
        """The current kernel. One that is assigned joins the history where the two part."""
        return self.session.kernel

    @kernel.setter
    def kernel(self, kernel: Kernel) -> None:
        if self._state.blank:
            self._state.begin(Session(kernel))
            actions.arrive(self._state)
        self._change(lambda session: session.adopt(kernel))

    @property
    def sizes(self) -> dict[str, int]:
        """The sizes to time at. Assign a dict to change some."""
        return self._state.sizes_of(self.kernel)

    @sizes.setter
    def sizes(self, sizes: Mapping[str, int]) -> None:
        self._change(lambda _: self._state.choose_sizes(sizes))

    @property
    def start(self) -> Kernel:
        """The kernel that it was made with."""
        return self._given

    @property
    def session(self) -> Session:
        """The tree of states, which `xb.save` and `xb.export` read."""
        editing.require_kernel(self._state)
        return self._state.session

    def apply(self, step: str | Callable[..., Kernel], /, *args: Any, **kwargs: Any) -> Kernel:
        """Go on to `step(kernel, *args, **kwargs)`, and return that kernel."""
        if not (callable(step) or isinstance(step, str)):
            raise ArgumentError(f"A step is a transformation or its name, not {step!r}.")
        self._change(lambda session: session.apply(step, *args, **kwargs))
        return self.kernel

    def undo(self) -> None:
        """Go back a step, or to the state before an edit."""
        self._change(Session.undo)

    def redo(self) -> None:
        """Take back an `undo`."""
        self._change(Session.redo)

    def script(self) -> str:
        """Python that rebuilds the current kernel as `k`, clicked steps and all."""
        return self.session.script()

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for proofs and runs that are under way. False if `timeout` seconds pass first."""
        done = self._state.jobs.wait(timeout)
        self._save_picture()
        return done

    def close(self) -> None:
        """Stop its work and take it off the page. The last one to close ends the workers."""
        if not self._closed:
            self._save_picture()
            with self._state.lock:
                self._closed = True
            self._state.jobs.close()
            _open.discard(self)
            if not _open:
                workers.shutdown()
            if shell := notebook.shell():
                shell.events.unregister("pre_run_cell", self._before_cell)
                shell.events.unregister("post_run_cell", self._after_cell)
        super().close()

    def __repr__(self) -> str:
        if self._state.blank:
            return "Workbench, with no kernel yet"
        return f"Workbench of {self.kernel.name}\n{self.kernel.history}"

    def _change(self, change: Callable[[Session], object]) -> None:
        cell = notebook.running()
        with self._moving():
            if self._keeper:
                self._keeper.changing(cell)
            change(self.session)
        self._last_cell = cell.id if cell else self._last_cell

    @contextmanager
    def _moving(self) -> Iterator[None]:
        """For what a cell does to the state."""
        state = self._state
        with state.lock:
            before = state.node
            yield
            if state.node is not before:
                actions.arrive(state)
            self._refresh()

    def _receive(self, _: object, request: dict[str, Any], buffers: object = None) -> None:
        state, name = self._state, request.get("action")
        with state.lock:
            if name == "library":
                self.send({"kind": name, "name": request["name"]}, assets.library(request["name"]))
            elif name == "insert-cell":
                self.send({"kind": name, "view": request.get("view"), "detail": self._cell()})
                self._refresh()
            elif name == "hello":
                state.shown, self._views = True, self._views + 1
                self._refresh()
            elif name == "kept":
                self._kept_by_page = True
                self._settle_soon()
            elif name == "poll":
                if request.get("serial") != self._serial:
                    self.send_state([key for key in self.keys if key not in ("_esm", "_css")])
            else:
                self._click(request)
            self.send({"kind": "answer"})
        self._write_copy()

    def _click(self, request: dict[str, Any]) -> None:
        state, name, keeper = self._state, request.get("action"), self._keeper
        before = state.node
        if keeper and name in ("restore", "decline"):
            actions.perform(state, request, lambda _: keeper.answer(name == "restore"))
        else:
            actions.perform(state, request)
        if state.move:
            state.jobs.wait(_STEP_SECONDS, state.move.job.key)
            actions.resume(state)
        if state.node is not before:
            job = state.drawing_job(state.node.kernel)
            state.jobs.want([job])
            state.jobs.wait(_CODE_SECONDS, job.key)
        if keeper:
            keeper.clicked(moved=state.node is not before, read=request.get("notice") == "replay")
        self._refresh()

    def _resume(self) -> None:
        with self._state.lock:
            before = self._state.node
            actions.resume(self._state)
            if self._keeper:
                self._keeper.clicked(moved=self._state.node is not before)
            self._refresh()
        self._write_copy()

    def _write_copy(self) -> None:
        with self._state.lock:
            if self._keeper:
                self._keeper.write_copy()

    def _cell(self) -> dict[str, str | None]:
        marker, code = inserting.cell_for(self._state, self._given, notebook.variable_of(self))
        if self._keeper:
            self._keeper.inserted(code)
        return {"code": code, "marker": marker, "after": self._last_cell}

    def _page(self) -> dict[str, Any]:
        """All that the page is sent."""
        work = {}
        if keeper := self._keeper:
            keeper.update()
            work = {"cell": keeper.cell.id, "number": keeper.number, "entry": keeper.entry}
        page = panes.render(self._state) | {"work": work, "busy": bool(self._state.jobs.pending())}
        return {f"_{name}": content for name, content in page.items()}

    def _refresh(self) -> None:
        with self._state.lock:
            if self._closed:
                return
            changes = {n: new for n, new in self._page().items() if new != getattr(self, n)}
            with self.hold_sync():
                for name, content in changes.items():
                    setattr(self, name, content)
                self._serial += bool(changes)
            self._settle_soon()

    def _settle_soon(self) -> None:
        if self._timer is None and self._displayed:
            self._timer = threading.Timer(_PICTURE_SECONDS, self._settle)
            self._timer.daemon = True
            self._timer.start()

    def _settle(self) -> None:
        self._timer = None
        self._context.copy().run(self._save_picture)

    def _save_picture(self, update: bool = True) -> None:
        with self._state.lock:
            if self._closed or not self._displayed:
                return
            data, keeper = picture(self._state, self._identity), self._keeper
            metadata: dict[str, Any] = {"xfbench_picture": self._identity}
            if keeper and keeper.entry and not self._kept_by_page:
                metadata[notebook.KEY] = {str(keeper.number): keeper.entry}
                metadata["xfbench_cell"] = keeper.cell.source
            if (data, metadata) != self._pictured or not update:
                self._pictured = data, metadata
                display(data, raw=True, display_id=self._identity, metadata=metadata, update=update)  # type: ignore[no-untyped-call]
                if self._views > 1:
                    # After a page reload, JupyterLab no longer knows where the picture is.
                    self.send({"kind": "picture", "detail": {"id": self._identity, "data": data}})

    def _before_cell(self, _: object) -> None:
        # A program that runs a notebook heeds only what is sent for the cell that is running.
        self._context = contextvars.copy_context()
        if self._keeper and (cell := notebook.running()) and self._keeper.awaits(cell):
            with self._moving():
                self._keeper.before_cell(cell)

    def _after_cell(self, _: object) -> None:
        if self._keeper and self._keeper.in_cell:
            with self._moving():
                self._keeper.after_cell()
            self._write_copy()
        if self._displayed:
            # Where nobody is watching, the picture that is saved should have its verdicts.
            cell = notebook.running()
            self.wait(_UNATTENDED_SECONDS if cell and cell.unattended else 0)

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        return {**data, **picture(self._state, self._identity)}, metadata

    def _ipython_display_(self) -> None:
        shell = notebook.shell()
        if shell is None or self._closed:
            display(picture(self._state, self._identity), raw=True)  # type: ignore[no-untyped-call]
            return
        # Two outputs: to update the picture beside the widget would build the widget anew.
        data, _ = super()._repr_mimebundle_() or ({}, {})
        display({**data, "text/plain": "", "text/html": "<span></span>"}, raw=True)  # type: ignore[no-untyped-call]
        self._displayed = True
        self._save_picture(update=False)
