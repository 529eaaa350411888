"""The `ansi` render mode."""

from cgc_envs.render.scene import Scene
from cgc_envs.tabular.grid import Grid

GLYPHS = {
    "apple": "a", "button": "P", "pressed": "p", "door": "D", "open door": "/", "lock": "L", "cookie": "o",
    "flag": "G", "plant": "*", "coffee": "C", "mail": "M", "office": "O", "airport": "+", "traveller": "T",
    "pallet": "_", "sign": ".", "gate": "|", "goal": "G", "switch": "P",
}  # fmt: skip


def draw_text(grid: Grid, scene: Scene) -> str:
    glyphs = dict.fromkeys(grid.rooms, ".")
    for sprite in scene.sprites:
        glyphs[sprite.cell] = GLYPHS.get(sprite.kind) or (sprite.text or sprite.kind)[0]
    for number, cell in enumerate(scene.agents):
        glyphs[cell] = "@" if len(scene.agents) == 1 else "@&%$=~^?!;"[number % 10]
    lines = []
    columns, no_wall = range(grid.shape[1]), " " if grid.thin_walls else ""
    for row in range(grid.shape[0]):
        gaps = ["|" if ((row, column), (row, column + 1)) in grid.thin_walls else no_wall for column in columns]
        lines.append("".join(glyphs.get((row, column), "#") + gaps[column] for column in columns))
        below = "".join("- " if ((row, column), (row + 1, column)) in grid.thin_walls else "  " for column in columns)
        lines += [below] if below.strip() else []
    lines.append(f"step {scene.step}: {' '.join(scene.labels)}")
    if scene.caption.lines:
        lines.append(f"{scene.caption.heading.lower()}: {' | '.join(scene.caption.lines)}")
    return "\n".join(line.rstrip() for line in lines) + "\n"
