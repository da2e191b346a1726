"""Rules of your own. Try: python evaluate.py --rules examples/yacht.py:YACHT"""

from yahtzee_env import Bonus, Box, Rules, get_rules

UPPER = get_rules("classic").boxes[:6]

YACHT = Rules(
    "yacht",
    boxes=[
        *UPPER,
        Box("choice", sum),
        Box("four_of_a_kind", lambda dice: sum(dice) if dice.groups[0] >= 4 else 0),
        Box("full_house", lambda dice: sum(dice) if dice.groups in [(3, 2), (5,)] else 0),
        Box("small_straight", lambda dice: 15 if dice.longest_run >= 4 else 0),
        Box("large_straight", lambda dice: 30 if dice.longest_run >= 5 else 0),
        Box("yacht", lambda dice: 50 if dice.all_alike else 0),
    ],
    bonuses=[Bonus("upper", [box.name for box in UPPER], threshold=63, points=35)],
)
