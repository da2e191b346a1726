"""The rules a second time, as plainly as possible. It shares no code with the package."""

UPPER = ["ones", "twos", "threes", "fours", "fives", "sixes"]
COLORS = ["reds", "greens", "blues", "yellows", "purples"]
PAINT = ["rgbypr", "grgpby", "yprgyb", "bbyrgp", "pypbrg"]
LOWER = {
    "classic": "three_of_a_kind four_of_a_kind full_house small_straight large_straight "
    "yahtzee chance",
    "yatzy": "one_pair two_pairs three_of_a_kind four_of_a_kind small_straight large_straight "
    "full_house chance yatzy",
    "painted": "four_of_a_kind full_house large_straight yahtzee chance four_of_a_color "
    "painted_house rainbow flush reds greens blues yellows purples",
}
JOKER_POINTS = {"full_house": 25, "small_straight": 30, "large_straight": 40}


def boxes(rules):
    if rules == "mini":
        return [*UPPER[:4], "straight", "yahtzee"]
    return UPPER + LOWER.get(rules, LOWER["classic"]).split()


def shape(items):
    return sorted(items.count(item) for item in set(items))


def has_run(dice, length):
    return any(all(low + step in dice for step in range(length)) for low in range(1, 7))


def plain_points(rules, dice, box):
    dice = list(dice)
    most = shape(dice)[-1]
    if box in UPPER:
        return sum(die for die in dice if die == UPPER.index(box) + 1)
    if box == "chance":
        return sum(dice)
    if rules == "mini":
        return 10 * has_run(dice, 3) if box == "straight" else 15 * (most == 3)
    if rules == "yatzy":
        pairs = [face for face in range(1, 7) if dice.count(face) >= 2]
        return {
            "one_pair": 2 * max(pairs, default=0),
            "two_pairs": 2 * sum(pairs) if len(pairs) == 2 else 0,
            "three_of_a_kind": sum(3 * face for face in pairs if dice.count(face) >= 3),
            "four_of_a_kind": sum(4 * face for face in pairs if dice.count(face) >= 4),
            "small_straight": 15 * (sorted(dice) == [1, 2, 3, 4, 5]),
            "large_straight": 20 * (sorted(dice) == [2, 3, 4, 5, 6]),
            "full_house": sum(dice) * (shape(dice) == [2, 3]),
            "yatzy": 50 * (most == 5),
        }[box]
    colors = [PAINT[index][die - 1] for index, die in enumerate(dice)]
    if box in COLORS:
        return sum(die for die, color in zip(dice, colors, strict=True) if color == box[0])
    return {
        "three_of_a_kind": lambda: sum(dice) * (most >= 3),
        "four_of_a_kind": lambda: sum(dice) * (most >= 4),
        "full_house": lambda: 25 * (shape(dice) == [2, 3]),
        "small_straight": lambda: 30 * has_run(dice, 4),
        "large_straight": lambda: 40 * has_run(dice, 5),
        "yahtzee": lambda: 50 * (most == 5),
        "four_of_a_color": lambda: sum(dice) * (shape(colors)[-1] >= 4),
        "painted_house": lambda: 25 * (shape(colors) == [2, 3]),
        "rainbow": lambda: 35 * (len(set(colors)) == 5),
        "flush": lambda: 45 * (len(set(colors)) == 1),
    }[box]()


def bonuses(rules, card):
    upper = sum(card.get(box, 0) for box in UPPER)
    threshold, points = {"yatzy": (63, 50), "mini": (18, 10)}.get(rules, (63, 35))
    return points * (upper >= threshold) + 25 * (sum(card.get(box, 0) for box in COLORS) >= 75)


def options(rules, card, dice):
    """For each box that may take the dice: what is written in it, and the extra Yahtzee bonus."""
    free = [box for box in boxes(rules) if box not in card]
    written = {box: plain_points(rules, dice, box) for box in free}
    if rules in ("plain", "yatzy", "mini") or len(set(dice)) > 1 or "yahtzee" not in card:
        return {box: (points, 0) for box, points in written.items()}
    extra = 100 if card["yahtzee"] == 50 else 0
    own = UPPER[dice[0] - 1]
    if rules == "free-joker":
        if own in card:
            written = {box: JOKER_POINTS.get(box, points) for box, points in written.items()}
    elif extra or rules == "hasbro":
        lower = [box for box in free if box not in UPPER]
        if own in free:
            written = {own: written[own]}
        elif lower:
            written = {box: JOKER_POINTS.get(box, written[box]) for box in lower}
    return {box: (points, extra) for box, points in written.items()}


def rewards(rules, cards, dice):
    """The reward of every scoring action in order, with -1 for an illegal one."""
    result = []
    for multiplier, card in enumerate(cards, start=1):
        allowed = options(rules, card, dice)
        for box in boxes(rules):
            if box not in allowed:
                result.append(-1)
                continue
            points, extra = allowed[box]
            bonus = bonuses(rules, card | {box: points}) - bonuses(rules, card)
            result.append(multiplier * (points + extra + bonus))
    return result
