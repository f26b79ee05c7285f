"""Training speed with and without the widget, in a real kernel, so that its messages are really sent."""

import json
from pathlib import Path

from jupyter_client.manager import start_new_kernel

from common import Figures, interleave, text

PLAIN = "result = gptlab.train(data, preset='quick', steps=300, set={'train.evaluations': 4})"
WIDGET = """
lab = gptlab.lab(data, 'quick')
display(lab)
lab.settings.amount.value = 300
lab.buttons['Start'].click()
while lab.session.state not in ('done', 'failed'):
    time.sleep(1)
    lab.lab_state.refresh()  # as the page's pulse asks for
result = json.loads((lab.session.folder / 'result.json').read_text())
"""


def widget() -> Figures:
    """Tokens a second of `quick`, whose short steps leave the least room to hide any overhead."""
    manager, kernel = start_new_kernel()

    def execute(code: str) -> None:
        reply = kernel.execute_interactive(code, output_hook=lambda message: None)["content"]
        if reply["status"] != "ok":
            raise RuntimeError(reply["evalue"])

    def speed(code: str) -> float:
        execute(f"{code}\npathlib.Path('last.json').write_text(json.dumps(result))")
        result = json.loads(Path("last.json").read_text())
        return result["train_tokens"] / result["train_time_ms"] * 1e3

    try:
        execute(f"import json, pathlib, time, gptlab; data = {str(text('tinyshakespeare'))!r}")
        speed(PLAIN)
        return interleave({"plain": lambda: speed(PLAIN), "widget": lambda: speed(WIDGET)}, rounds=4)
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
