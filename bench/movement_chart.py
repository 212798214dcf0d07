"""The movement benchmark as an SVG dot chart, readable on light and dark pages."""

from html import escape

from movement_problem import Row

WIDTH, LABELS, TOP, ROW_HEIGHT = 880, 400, 76, 22
FULL_SCALE = 1.1
# Each series has a shape of its own as well as a colour.
MARKS = [
    '<circle r="6" fill="#0b72c9"/>',
    '<rect x="-4" y="-4" width="8" height="8" fill="#8a8f98"/>',
    '<path d="M0-6 6 0 0 6-6 0z" fill="#d9730d"/>',
    '<path d="M0-6 6 5H-6z" fill="#2f9e6b"/>',
]
STYLE = """<style>
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.faint { fill: #656d76 } line { stroke: #d0d7de } .page { fill: #fff }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .faint { fill: #9198a1 } line { stroke: #3d444d } .page { fill: #0d1117 }
}
</style>"""


def across(share: float) -> float:
    return round(LABELS + min(share, FULL_SCALE) / FULL_SCALE * (WIDTH - LABELS - 16), 1)


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(words)}</text>'


def mark(series: int, x: float, y: float) -> str:
    return f'<g transform="translate({x} {y})">{MARKS[series]}</g>'


def draw_chart(device: str, rows: list[Row]) -> str:
    bottom = TOP + len(rows) * ROW_HEIGHT - ROW_HEIGHT // 2
    title = f"Speed as a share of a plain copy, on {device}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" role="img">',
        f"<title>{escape(title)}</title>",
        STYLE,
        '<rect class="page" width="100%" height="100%"/>',
        text(12, 24, title, 'style="font-weight: 600; font-size: 15px"'),
    ]
    for series, name in enumerate(rows[0].shares):
        x = LABELS + 8 + series * 120
        parts += [mark(series, x, 46), text(x + 11, 50, name)]
    for share in (0, 0.25, 0.5, 0.75, 1):
        x_of_share = across(share)
        parts.append(f'<line x1="{x_of_share}" x2="{x_of_share}" y1="{TOP - 12}" y2="{bottom}"/>')
        parts.append(text(x_of_share, bottom + 18, f"{share:g}", 'text-anchor="middle"'))
    for number, row in enumerate(rows):
        y = TOP + number * ROW_HEIGHT
        shares = list(row.shares.values())
        parts.append(text(12, y + 4, row.problem.name))
        parts.append(text(186, y + 4, row.problem.input_text, 'class="faint"'))
        parts.append(f'<line x1="{LABELS}" x2="{across(max(shares))}" y1="{y}" y2="{y}"/>')
        parts += [mark(i, across(shares[i]), y) for i in reversed(range(len(shares)))]
    return "\n".join([*parts, "</svg>\n"])
