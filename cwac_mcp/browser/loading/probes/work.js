// Records the work that the page has started and not finished: timers, scheduler tasks, requests, sockets and workers.
(() => {
  const { apply, listen, wrapMethod, observeMethod, observeConstructor, answerQuery } = probeTools;
  const { Map: NativeMap, Number: toNumber, URL: NativeUrl } = window;
  const { max, log2, round } = Math;
  const now = performance.now.bind(performance);
  const { then } = Promise.prototype;
  const { toString: getSource } = Function.prototype;

  const MAX_TIMER_MS = 2500;
  // A callback that schedules itself again is a loop after this many generations, unless their delays are very short.
  const MAX_GENERATIONS = 4;
  const SHORT_CHAIN_MS = 400;
  const MAX_INPUT_DELAY_MS = 300;
  // A frame callback is not run in a frame that is off screen, nor a message received by a port that was transferred.
  const MAX_TASK_AGE_MS = 1500;
  // More messages than this to a socket or worker are a heartbeat.
  const MAX_AWAITED_MESSAGES = 5;

  let lastActivityAt = -1;
  let hasLoops = false;
  let hasReferenceError = false;
  let newDelayMs = -1;
  const noteActivity = () => {
    lastActivityAt = now();
  };
  listen(window, "error", (event) => {
    hasReferenceError ||= event.error?.name === "ReferenceError";
  });

  /** @type {Map<string, {delay: number, dueAt: number, isAwaited: boolean, expires: boolean}>} */
  const timers = new NativeMap();
  /** The generation that ran last, by callback source and order of magnitude of the delay. @type {Map<string, number>} */
  const generations = new NativeMap();

  /** @type {(name: string, cancelName: string, kind: "timer" | "frame" | "idle") => void} */
  function trackScheduler(name, cancelName, kind) {
    wrapMethod(window, name, (original, self, args) => {
      const callback = args[0];
      if (typeof callback !== "function") return apply(original, self, args);
      const delay = kind === "timer" ? max(toNumber(args[1]) || 0, 4) : 16;
      const source = apply(getSource, callback, []);
      const signature = `${kind} ${round(log2(delay))} ${source.length} ${source.slice(0, 80)}`;
      const generation = (generations.get(signature) ?? 0) + 1;
      const chainMs = generation * delay;
      const isAwaited =
        (generation <= MAX_GENERATIONS && chainMs <= MAX_TIMER_MS) || (delay < 10 && chainMs <= SHORT_CHAIN_MS);
      const timer = { delay, dueAt: now() + delay, isAwaited, expires: kind !== "timer" };
      hasLoops ||= name !== "setTimeout" || (generation > 1 && !isAwaited);
      if (delay <= MAX_INPUT_DELAY_MS) newDelayMs = max(newDelayMs, kind === "timer" ? delay : 0);
      args[0] = /** @this {unknown} */ function (/** @type {unknown[]} */ ...values) {
        if (timer.isAwaited && delay > 16) noteActivity();
        generations.set(signature, generation);
        timer.isAwaited = false;
        timer.dueAt = now() + delay;
        if (name !== "setInterval") timers.delete(`${kind} ${id}`);
        return apply(callback, this, values);
      };
      const id = apply(original, self, args);
      timers.set(`${kind} ${id}`, timer);
      return id;
    });
    observeMethod(window, cancelName, (_, args) => timers.delete(`${kind} ${args[0]}`));
  }
  trackScheduler("setTimeout", "clearTimeout", "timer");
  trackScheduler("setInterval", "clearInterval", "timer");
  trackScheduler("requestAnimationFrame", "cancelAnimationFrame", "frame");
  trackScheduler("requestIdleCallback", "cancelIdleCallback", "idle");

  /** @typedef {"request" | "body" | "task"} OperationKind */
  /** @type {Map<object, {kind: OperationKind, startedAt: number}>} */
  const operations = new NativeMap();
  /** Record the start of an operation, and return the function that ends it. @param {OperationKind} kind */
  function startOperation(kind) {
    const operation = { kind, startedAt: now() };
    operations.set(operation, operation);
    return () => {
      operations.delete(operation);
      noteActivity();
    };
  }
  /** @type {(owner: unknown, names: string[], kind: OperationKind) => void} */
  function trackPromises(owner, names, kind) {
    for (const name of names) {
      observeMethod(owner, name, (_self, _args, promise) => {
        const end = startOperation(kind);
        apply(then, promise, [end, end]);
      });
    }
  }
  trackPromises(window, ["fetch"], "request");
  trackPromises(Response.prototype, ["json", "text", "arrayBuffer", "blob", "bytes"], "body");
  trackPromises(ReadableStreamDefaultReader.prototype, ["read"], "body");
  trackPromises(/** @type {any} */ (window).Scheduler?.prototype, ["postTask", "yield"], "task");
  trackPromises(WebAssembly, ["compile", "instantiate", "compileStreaming", "instantiateStreaming"], "task");
  observeMethod(XMLHttpRequest.prototype, "send", (request) => {
    if (request.readyState !== request.DONE) listen(request, "loadend", startOperation("request"));
  });
  // A frame still answers while its next document loads.
  if (window !== window.top) listen(window, "beforeunload", () => startOperation("request"));

  // A time-slicing scheduler, such as React's, has a message in flight for as long as it has work.
  /** @type {WeakMap<MessagePort, {count: number, sentAt: number}>} */
  const outboxes = new WeakMap();
  /** @type {Set<{count: number, sentAt: number}>} */
  const activeOutboxes = new Set();
  observeConstructor("MessageChannel", ({ port1, port2 }) => {
    for (const sender of [port1, port2]) {
      const outbox = { count: 0, sentAt: 0 };
      outboxes.set(sender, outbox);
      listen(sender === port1 ? port2 : port1, "message", () => {
        if (--outbox.count <= 0) activeOutboxes.delete(outbox);
      });
    }
  });
  observeMethod(MessagePort.prototype, "postMessage", (port) => {
    const outbox = outboxes.get(port);
    if (!outbox) return;
    outbox.count++;
    outbox.sentAt = now();
    activeOutboxes.add(outbox);
  });

  /** `silentSince` is -1 once it has answered. @type {Map<object, {isWorker: boolean, silentSince: number, sentCount: number}>} */
  const channels = new NativeMap();
  // Separated by spaces. An array would be serialized by any toJSON that the page adds to Array.prototype.
  let workerUrls = "";
  /** @param {object} source */
  function noteMessage(source) {
    const channel = channels.get(source);
    if (!channel || channel.silentSince < 0) return;
    channel.silentSince = -1;
    noteActivity();
  }
  for (const name of ["WebSocket", "EventSource", "Worker", "SharedWorker"]) {
    observeConstructor(name, (instance, args) => {
      const isWorker = name.endsWith("Worker");
      const source = name === "SharedWorker" ? instance.port : instance;
      if (isWorker) workerUrls += ` ${NativeUrl.parse(`${args[0]}`, document.baseURI)?.href}`;
      channels.set(source, { isWorker, silentSince: now(), sentCount: 0 });
      listen(source, "message", () => noteMessage(source));
      for (const type of ["close", "error"]) listen(instance, type, () => channels.delete(source));
    });
  }
  // A server-sent event with a name does not fire "message".
  observeMethod(EventSource.prototype, "addEventListener", (source, args) => {
    if (channels.has(source) && !/^(open|error)$/.test(args[0])) listen(source, args[0], () => noteMessage(source));
  });
  /** @param {object} source */
  function noteSentMessage(source) {
    const channel = channels.get(source);
    if (channel && ++channel.sentCount <= MAX_AWAITED_MESSAGES) channel.silentSince = now();
  }
  observeMethod(WebSocket.prototype, "send", noteSentMessage);
  observeMethod(Worker.prototype, "postMessage", noteSentMessage);
  observeMethod(Worker.prototype, "terminate", (worker) => channels.delete(worker));
  observeMethod(EventSource.prototype, "close", (source) => channels.delete(source));

  answerQuery("work", () => {
    const time = now();
    // Each time is a performance.now() value, or -1 for none.
    const work = {
      hasLoops,
      hasReferenceError,
      lastActivityAt,
      newDelayMs,
      workerUrls,
      channelCount: channels.size,
      hasAwaitedTimer: false,
      hasTask: false,
      isReadingBody: false,
      nextTimerAt: -1,
      nextLongTimerAt: -1,
      lastRequestAt: -1,
      workerSilentSince: -1,
      socketSilentSince: -1,
    };
    newDelayMs = -1;
    for (const { delay, dueAt, isAwaited, expires } of timers.values()) {
      if (expires && time - dueAt > MAX_TASK_AGE_MS) continue;
      work.hasAwaitedTimer ||= isAwaited;
      if (work.nextTimerAt < 0 || dueAt < work.nextTimerAt) work.nextTimerAt = dueAt;
      if (delay > MAX_TIMER_MS && (work.nextLongTimerAt < 0 || dueAt < work.nextLongTimerAt)) {
        work.nextLongTimerAt = dueAt;
      }
    }
    for (const { kind, startedAt } of operations.values()) {
      if (kind === "task") work.hasTask = true;
      else work.lastRequestAt = startedAt;
      work.isReadingBody ||= kind === "body";
    }
    for (const { sentAt } of activeOutboxes) work.hasTask ||= time - sentAt < MAX_TASK_AGE_MS;
    for (const { isWorker, silentSince } of channels.values()) {
      const key = isWorker ? "workerSilentSince" : "socketSilentSince";
      work[key] = max(work[key], silentSince);
    }
    return work;
  });
})();
