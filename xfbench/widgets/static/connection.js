/** The line to the kernel: updates that went missing are asked for, and silence is shown. */

const [FIRST_POLL_MS, LAST_POLL_MS] = [500, 4000];
const SILENCE_MS = 2500;

/**
 * anywidget gives a module two seconds to load. If the page was too busy for that, as during Run
 * All, it still shows the widget, but drops every message to it for good. Then its part is skipped.
 */
async function outlastSlowStart(model) {
  const real = await model.widget_manager.get_model(model.get("_identity"));
  try {
    await real._handle_comm_msg({ content: { data: {} } });
  } catch {
    const { _handle_comm_msg: handle } = Object.getPrototypeOf(Object.getPrototypeOf(real));
    real.comm.on_msg(handle.bind(real));
    model.send({ action: "poll", serial: -1 });
  }
}

/** Some front ends show only the answers to their own messages, so while work is under way, ask. */
function pollWhileBusy(model) {
  let [serial, timer, asked, delay] = [model.get("_serial"), 0, false, FIRST_POLL_MS];
  const ask = (known) => {
    [asked, delay] = [true, Math.min(delay * 1.5, LAST_POLL_MS)];
    try {
      model.send({ action: "poll", serial: known });
    } catch {
      // The notebook was closed, or its kernel ended, during the wait.
    }
  };
  const wait = () => {
    clearTimeout(timer);
    if (!model.get("_busy")) delay = FIRST_POLL_MS;
    else if (!asked) timer = setTimeout(() => ask(serial), delay);
  };
  model.on("change:_serial", () => {
    const skipped = model.get("_serial") !== serial + 1;
    serial = model.get("_serial");
    if (skipped) ask(-1);
    wait();
  });
  model.on("msg:custom", ({ kind }) => {
    if (kind !== "answer") return;
    asked = false;
    wait();
  });
  wait();
}

/** Once for each workbench, however many views it has. */
export function stayConnected(model) {
  // Other front ends have other managers, which need no such help.
  outlastSlowStart(model).catch(() => {});
  pollWhileBusy(model);
}

/** For one view: a `send` that says on `root` when no answer comes, and a way to stop watching. */
export function watchKernel(root, model) {
  const kernel = model.widget_manager?.kernel;
  let timer = 0;
  const gone = () => root.classList.add("xf-gone");
  const send = (message) => {
    timer ||= setTimeout(() => root.classList.add("xf-silent"), SILENCE_MS);
    try {
      model.send(message);
    } catch {
      gone();
    }
  };
  const answered = ({ kind }) => {
    if (kind !== "answer") return;
    clearTimeout(timer);
    timer = 0;
    root.classList.remove("xf-gone", "xf-silent");
  };
  // The connection has come or gone. A kernel that is there will answer.
  const reconnect = () => {
    gone();
    send({ action: "hello" });
  };
  const ended = (_, status) => ["dead", "restarting", "autorestarting"].includes(status) && gone();
  model.on("msg:custom", answered);
  model.on("comm_live_update", reconnect);
  kernel?.disposed?.connect(gone);
  kernel?.statusChanged?.connect(ended);
  const stop = () => {
    clearTimeout(timer);
    model.off("msg:custom", answered);
    model.off("comm_live_update", reconnect);
    kernel?.disposed?.disconnect(gone);
    kernel?.statusChanged?.disconnect(ended);
  };
  return [send, stop];
}
