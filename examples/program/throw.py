"""Throw a ball through the air. Any program will do that prints a number on its last line."""

import math
import sys

TARGET = 30.0  # Metres.

speed, angle = float(sys.argv[1]), math.radians(float(sys.argv[2]))
x, y, vx, vy, step = 0.0, 1.8, speed * math.cos(angle), speed * math.sin(angle), 0.001
while y > 0:
    drag = 0.02 * math.hypot(vx, vy)
    vx, vy = vx - drag * vx * step, vy - (9.81 + drag * vy) * step
    x, y = x + vx * step, y + vy * step
distance = x - y * vx / vy

print(f"The ball lands at {distance:.2f} m.")
print((distance - TARGET) ** 2 + speed)  # Hit the target, with the gentlest throw.
