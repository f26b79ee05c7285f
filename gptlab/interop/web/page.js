// The page's program. The model is an ONNX graph, so nothing here knows one architecture from another.
const element = (id) => document.getElementById(id);

// Each part of the page is gzipped, and written in base 64.
async function unpack(name) {
  const packed = await fetch(`data:;base64,${element(name).textContent}`);
  element(name).remove();
  const stream = packed.body.pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function importPart(name) {
  return import(URL.createObjectURL(new Blob([await unpack(name)], { type: "text/javascript" })));
}

// The graph, with the state of one text.
class Decoder {
  constructor(ort, session, settings) {
    Object.assign(this, { ort, session, settings });
    this.reset();
  }

  reset() {
    this.seen = [];
    this.state = {};
    for (const { name, type, shape } of this.settings.state) {
      const zeros = new Array(shape.reduce((a, b) => a * b, 1)).fill(0);
      this.state[name] = new this.ort.Tensor(type, zeros, shape);
    }
  }

  async run(tokens, position) {
    const outputs = await this.session.run({
      tokens: new this.ort.Tensor("int32", tokens, [1, tokens.length]),
      position: new this.ort.Tensor("int32", [position], []),
      ...this.state,
    });
    for (const name in this.state) this.state[name] = outputs[`next_${name}`];
    return Array.from(outputs.logits.data.subarray(0, this.settings.pieces.length));
  }

  // The logits after `text`, or null if the reader has pressed Stop. Only what is new is read.
  async logitsAfter(text, goOn) {
    if (!this.settings.is_cached) {
      const padding = new Array(this.settings.context - text.length).fill(0);
      return (await goOn()) ? this.run([...text, ...padding], text.length - 1) : null;
    }
    if (this.seen.length >= text.length || this.seen.some((token, i) => token !== text[i])) this.reset();
    let logits;
    for (const token of text.slice(this.seen.length)) {
      if (!(await goOn())) return null;
      logits = await this.run([token], this.seen.length);
      this.seen.push(token);
    }
    return logits;
  }
}

// As gptlab's sampler does, this lets no temperature below 1 make a repeat likelier than the model thinks it.
function draw(logits, text, temperature) {
  const top = logits.reduce((a, b) => Math.max(a, b));
  if (temperature === 0) return logits.indexOf(top);
  const repeats = new Set(text.filter((_, i) => i > 0 && text[i - 1] === text.at(-1)));
  const oddsAt = (t) => logits.map((logit) => Math.exp((logit - top) / t));
  const oddsOfRepeat = (odds) => {
    const sums = [1e-300, 1e-300];
    odds.forEach((x, token) => (sums[Number(repeats.has(token))] += x));
    return sums[1] / sums[0];
  };
  const odds = oddsAt(temperature);
  if (temperature < 1 && repeats.size > 0) {
    const factor = Math.min(1, oddsOfRepeat(oddsAt(1)) / oddsOfRepeat(odds));
    for (const token of repeats) odds[token] *= factor;
  }
  let left = Math.random() * odds.reduce((a, b) => a + b);
  const token = odds.findIndex((x) => (left -= x) < 0);
  return token < 0 ? logits.indexOf(top) : token;
}

// Text to tokens, and tokens to bytes.
class Vocabulary {
  constructor(Tokenizer, Template, settings) {
    this.settings = settings;
    const described = { normalizer: null, pre_tokenizer: null, post_processor: null, ...settings.tokenizer };
    const ordinary = described.added_tokens.filter((token) => !token.special);
    this.plain = new Tokenizer({ ...described, added_tokens: ordinary }, {});
    if (settings.chat?.template) {
      this.special = new Tokenizer(described, {});
      this.template = new Template(settings.chat.template);
    }
  }

  encode(text) {
    const { alphabet } = this.settings;
    const unknown = alphabet && [...text].find((character) => !alphabet.includes(character));
    if (unknown) throw new Error(`This model has never seen the character ${JSON.stringify(unknown)}.`);
    return text ? this.plain.encode(text, { add_special_tokens: false }).ids : [];
  }

  // The tokens after which the model answers.
  encodeTurns(turns) {
    const { roles, end, variables } = this.settings.chat;
    if (roles) return [...turns.flatMap((turn) => [roles[turn.role], ...this.encode(turn.content), end]), roles.assistant];
    const text = this.template.render({ ...variables, messages: turns, add_generation_prompt: true });
    return this.special.encode(text, { add_special_tokens: false }).ids;
  }

  bytes(token, previous) {
    const { pieces, opening_pieces, bos } = this.settings;
    const piece = (!pieces[previous] ? opening_pieces[token] : undefined) ?? pieces[token];
    return Uint8Array.from(token === bos ? "\n\n" : piece, (character) => character.charCodeAt(0));
  }
}

const FRAME_MILLISECONDS = 40; // the model runs on the page's own thread, and lets it draw this often

class Page {
  turns = [];
  isWriting = false;
  isWanted = false;
  drawnAt = 0;

  constructor(decoder, vocabulary, settings) {
    Object.assign(this, { decoder, vocabulary, settings });
    element("mode").hidden = !settings.chat;
    element("mode").value = settings.chat ? "chat" : "text";
    element("mode").onchange = element("clear").onclick = () => this.clear();
    element("write").onclick = () => this.press();
    element("prompt").onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || !this.isChat || this.isWriting) return;
      event.preventDefault();
      this.press();
    };
    this.clear();
  }

  get isChat() {
    return element("mode").value === "chat";
  }

  clear() {
    this.turns = [];
    element("text").replaceChildren();
    element("status").textContent = "";
    element("clear").hidden = !this.isChat;
    document.body.classList.toggle("chat", this.isChat);
    element("prompt").placeholder = this.isChat ? "Say something" : "Begin a text, and the model goes on";
    this.showState(false);
  }

  showState(isWriting) {
    this.isWriting = this.isWanted = isWriting;
    element("mode").disabled = element("clear").disabled = isWriting;
    element("write").disabled = false;
    element("write").textContent = isWriting ? "Stop" : this.isChat ? "Send" : "Write";
  }

  async goOn() {
    if (performance.now() - this.drawnAt > FRAME_MILLISECONDS) {
      await new Promise((resolve) => setTimeout(resolve));
      this.drawnAt = performance.now();
    }
    return this.isWanted;
  }

  async press() {
    if (this.isWriting) {
      this.isWanted = false;
      return;
    }
    this.showState(true);
    element("status").textContent = "Writing…";
    try {
      const typed = element("prompt").value;
      element("status").textContent = await (this.isChat ? this.answer(typed) : this.continueText(typed));
    } catch (error) {
      element("status").textContent = error.message ?? String(error);
    }
    this.showState(false);
  }

  // A new place for text. It is only ever given text nodes, so nothing in it can be taken for HTML.
  place(tag, className, text = "") {
    return element("text").appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
  }

  async continueText(typed) {
    const prompt = [this.settings.start, ...this.vocabulary.encode(typed || this.settings.opening)];
    element("text").replaceChildren();
    this.place("span", "typed", typed);
    const { speed } = await this.write(prompt, this.settings.tokens, this.settings.stop_ids, this.place("span", "written"));
    return speed;
  }

  async answer(typed) {
    if (!typed.trim()) return "Type something first.";
    const asked = { role: "user", content: typed };
    const prompt = this.vocabulary.encodeTurns([...this.turns, asked]);
    const room = this.settings.chat.context - prompt.length + 1;
    if (room < 1) return "The model's context is full. Press New chat, or write less.";
    element("prompt").value = "";
    this.place("div", "typed", typed);
    const place = this.place("div", "written");
    const count = Math.min(room, this.settings.chat.tokens);
    const { written, speed } = await this.write(prompt, count, this.settings.chat.stop_ids, place);
    this.turns.push(asked, { role: "assistant", content: place.textContent });
    if (written === room) return "The answer is cut off, since the context is used up. Press New chat.";
    if (written === count) return `The answer is cut off at ${count} tokens.`;
    return written === 0 && this.isWanted ? "The model's answer is empty." : speed;
  }

  // Write up to `count` tokens into `place`, and say how fast. A full context starts again from its newer half.
  async write(prompt, count, stopIds, place) {
    const context = this.settings.is_unbounded ? Infinity : this.settings.context;
    const characters = new TextDecoder("utf-8", { ignoreBOM: true });
    let text = prompt.slice(-context);
    let written = 0;
    let began;
    for (; written < count; written++) {
      const logits = await this.decoder.logitsAfter(text, () => this.goOn());
      if (!logits) break;
      began ??= performance.now();
      const token = draw(logits, text, Number(element("temperature").value));
      if (stopIds.includes(token)) break;
      place.append(characters.decode(this.vocabulary.bytes(token, text.at(-1)), { stream: true }));
      text.push(token);
      if (text.length > context) text = text.slice(-Math.max(1, Math.floor(context / 2)));
    }
    place.append(characters.decode());
    const rate = Math.round((1000 * (written - 1)) / (performance.now() - began));
    return { written, speed: written < 2 ? "" : `${written} tokens, at ${rate} a second.` };
  }
}

async function main() {
  const showTemperature = () => (element("shown-temperature").value = Number(element("temperature").value).toFixed(1));
  element("temperature").oninput = showTemperature;
  showTemperature();
  const settings = JSON.parse(new TextDecoder().decode(await unpack("settings")));
  const ort = await importPart("runtime");
  ort.env.wasm.wasmBinary = await unpack("wasm");
  ort.env.wasm.numThreads = 1; // a file cannot have the headers that threads need
  const session = await ort.InferenceSession.create(await unpack("graph"), { logSeverityLevel: 3 });
  const vocabulary = new Vocabulary((await importPart("tokenizers")).Tokenizer, (await importPart("jinja")).Template, settings);
  const page = new Page(new Decoder(ort, session, settings), vocabulary, settings);
  const prompt = new URLSearchParams(location.hash.slice(1)).get("prompt"); // a link may end in #prompt=Once+upon
  if (prompt !== null) {
    element("prompt").value = prompt;
    await page.press();
  }
}

main().catch((error) => (element("status").textContent = `This browser cannot run the model: ${error.message ?? error}`));
