"""A real JupyterLab on loopback, and a page that drives it."""

import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect

CHECKOUT = Path(__file__).resolve().parents[2]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}
_numbers = itertools.count()

expect.set_options(timeout=60_000)


@contextmanager
def serve(folder):
    """Yields the address and the notebook folder of a server that has `folder` for its home."""
    notebooks, runtime = folder / "notebooks", folder / "runtime"
    notebooks.mkdir(parents=True)
    for plugin, values in SETTINGS.items():
        file = folder / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    token = secrets.token_hex(16)
    environment = {
        **os.environ,
        "PYTHONPATH": str(CHECKOUT),
        "JUPYTER_TOKEN": token,
        "JUPYTER_RUNTIME_DIR": str(runtime),
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTER_DATA_DIR": str(folder / "data"),
        "JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(folder / "workspaces"),
        "IPYTHONDIR": str(folder / "ipython"),
    }
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
    ]
    options += [f"--ServerApp.root_dir={notebooks}", "--LabApp.extension_manager=readonly"]
    options += ["--ServerApp.jpserver_extensions=jupyter_lsp=False"]
    with (folder / "server.log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log, cwd=notebooks)
    try:
        yield f"http://127.0.0.1:{_port(server, folder)}/lab?token={token}", notebooks
    finally:
        server.terminate()
        try:
            server.wait(20)
        except subprocess.TimeoutExpired:
            server.kill()


def _port(server, folder):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline and server.poll() is None:
        for file in (folder / "runtime").glob("jpserver-*.json"):
            if (text := file.read_text()).endswith("}"):
                return json.loads(text)["port"]
        time.sleep(0.2)
    raise RuntimeError(f"JupyterLab did not start:\n{(folder / 'server.log').read_text()}")


def launch(playwright):
    """Chromium from the PATH, or else Playwright's own. It can resolve no name."""
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    flags = [
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--enable-unsafe-swiftshader",
    ]
    return playwright.chromium.launch(executable_path=found, args=flags)


class Lab:
    """JupyterLab in `page`. `errors` are the page's uncaught ones, `outside` its other requests."""

    def __init__(self, browser, address, folder, width=1500, height=1000):
        self.folder, self.errors, self.outside = folder, [], []
        context = browser.new_context(viewport={"width": width, "height": height})
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        self.page = context.new_page()
        self.page.set_default_timeout(60_000)
        self.page.on("pageerror", self._fail)
        self.page.on("request", self._note)
        self.page.goto(address)
        self.ready()
        if self.page.locator("#filebrowser").is_visible():
            self.command("application:toggle-left-area")

    def _fail(self, error):
        # On a busy machine anywidget gives up after 2 s, and the workbench is drawn all the same.
        if "[anywidget] Failed to initialize model" not in str(error):
            self.errors.append(error.stack or str(error))

    def _note(self, request):
        if not request.url.startswith(("http://127.0.0.1:", "blob:", "data:")):
            self.outside.append(request.url)

    def ready(self):
        """Wait until JupyterLab has started."""
        self.page.wait_for_function("window.jupyterapp")
        self.page.evaluate("jupyterapp.restored.then(() => null)")

    def command(self, name, **arguments):
        """Run one of JupyterLab's commands to its end."""
        script = "([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)"
        self.page.evaluate(script, [name, arguments])

    def open(self, *cells, run=True):
        """Open a new notebook of these cells, and run them. Returns its path."""
        path = self.folder / f"notebook{next(_numbers)}.ipynb"
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
        self.open_file(path, run)
        return path

    def open_file(self, path, run=True):
        """Open the notebook at `path`, and run its cells."""
        self.command("docmanager:open", path=path.relative_to(self.folder).as_posix())
        self.idle()
        if run:
            self.command("notebook:run-all-cells")

    def idle(self):
        """Wait until the current notebook's kernel is there and has nothing to do."""
        kernel = "jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(
            f"{kernel}?.status === 'idle' && {kernel}.connectionStatus === 'connected'"
        )

    def python(self, code):
        """Run `code` in the current notebook's kernel, outside any cell. Returns what it prints."""
        script = """async (code) => {
            const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
            const future = kernel.requestExecute({ code, store_history: false });
            let printed = "";
            future.onIOPub = ({ content }) => { printed += content.text ?? ""; };
            const { content } = await future.done;
            if (content.status !== "ok") throw new Error(`${content.ename}: ${content.evalue}`);
            return printed;
        }"""
        return self.page.evaluate(script, code).strip()

    def sources(self):
        """The text of each cell of the current notebook."""
        cells = "jupyterapp.shell.currentWidget.content.widgets"
        return self.page.evaluate(f"{cells}.map((cell) => cell.model.sharedModel.getSource())")

    def restart(self, run=True):
        """Restart the kernel, and run all cells."""
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        self.idle()
        if run:
            self.command("notebook:run-all-cells")

    def reload(self):
        """Save, and load the page again. The kernel lives on."""
        self.command("docmanager:save")
        self.page.reload()
        self.ready()

    def workbench(self, number=0):
        """A workbench on the page, once it has been drawn."""
        found = self.page.locator(".xfbench-workbench:visible").nth(number)
        expect(found.get_by_role("tablist")).to_be_visible()
        return found

    def reset(self):
        """Close every document unsaved, and end its kernel."""
        self.page.evaluate("""async () => {
            for (const widget of [...jupyterapp.shell.widgets("main")]) widget.dispose();
            await jupyterapp.serviceManager.sessions.shutdownAll();
        }""")
        self.errors.clear()
        self.outside.clear()
