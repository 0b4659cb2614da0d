// The message channel between autoconsent and Python. It must be loaded before autoconsent.
(() => {
  const POLL_MS = 20;
  const POPUP_TIMEOUT_MS = 1500;
  /** @type {{type: string, id?: string, code?: string, result?: boolean, state?: {lifecycle: string}}[]} */
  const messages = [];
  let popupDeadline = Number.POSITIVE_INFINITY;
  let isStarted = false;
  Reflect.set(window, "autoconsentSendMessage", async (/** @type {(typeof messages)[0]} */ message) => {
    messages.push(message);
  });

  /** @param {object} message */
  const sendMessage = (message) => void Reflect.get(window, "autoconsentReceiveMessage")(message);

  /** Return the next snippet that autoconsent needs evaluated in the main world, or its outcome. */
  async function waitForRequest() {
    while (performance.now() < popupDeadline) {
      const message = messages.shift();
      if (!message) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      else if (message.type === "eval") return { id: message.id, code: message.code };
      else if (message.type === "cmpDetected") popupDeadline = performance.now() + POPUP_TIMEOUT_MS;
      else if (message.type === "popupFound") popupDeadline = Number.POSITIVE_INFINITY;
      else if (/^opt(Out|In)Result$/.test(message.type)) return { outcome: message.result ? "succeeded" : "failed" };
      else if (message.state?.lifecycle === "nothingDetected") return { outcome: "no_rule" };
    }
    return { outcome: "failed" };
  }

  cwac.autoconsent = {
    /** Start autoconsent, which runs once for each document.
     * @param {object} config
     * @param {string} rulesJson */
    start(config, rulesJson) {
      if (isStarted) return { outcome: "failed" };
      isStarted = true;
      sendMessage({ type: "initResp", config, rules: { compact: JSON.parse(rulesJson) } });
      return waitForRequest();
    },

    /** @param {string} id
     * @param {unknown} result */
    resolveRequest(id, result) {
      sendMessage({ type: "evalResp", id, result });
      return waitForRequest();
    },
  };
})();
