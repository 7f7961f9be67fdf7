"""Penn Treebank tokenisation as pycocoevalcap applies it, in Python, so that scoring needs no Java.

The rules follow the observed behaviour of the Stanford jar on captions. As in its lexer, the longest
match wins, and a rule's look-ahead (the part outside the group) counts toward its length.
"""

import functools
import html
import itertools
import re
import unicodedata


def _characters(category: str, beyond: int = 0) -> str:
    planes = (chr(code) for code in itertools.chain(range(beyond, 0x20000), range(0xE0100, 0xE01F0)))
    return "".join(character for character in planes if unicodedata.category(character).startswith(category))


@functools.cache
def foreign_punctuation() -> str:
    """Other languages' punctuation, such as the danda, goes as English's does. The jar keeps these few as words."""
    return re.sub("[§¶·•†‡‰′″]", "", _characters("P", 128))


#: Stands for Unicode's combining marks, each of which belongs to its word.
MARKS = "<marks>"
LETTER = rf"(?:[^\W\d_]|[{MARKS}])"
ALNUM = rf"(?:{LETTER}|\d)"
WORD = rf"{LETTER}{ALNUM}*(?:[.!?]{LETTER}{ALNUM}*)*"
PIECE = rf"(?:[dDoOlL]'{ALNUM})?{ALNUM}+"
COMPOUND = rf"{PIECE}(?:[-_]{PIECE})*"
CLITIC = r"'(?i:[msd]|re|ve|ll)"
ACRONYM = r"[A-Za-z](?:\.[A-Za-z])+"
ABBREVIATIONS = (
    "mr mrs ms dr drs prof sen rep lt col gen gov adm rev maj sgt cpl pvt capt st ste ave pres lieut hon brig mt ft "
    "vs cf jr sr bros blvd rd esq etc al seq inc co cos corp pty ltd plc bancorp dept bhd assn univ intl sys tel est "
    "ext sq bldg jan feb mar apr jun jul aug sep sept oct nov dec mon tue tues wed thu thurs fri ala ariz calif colo "
    "conn ct dak fla ga ind kan kans ky md mich minn mo mont neb nev okla penn tenn va vt wis wisc wyo"
).replace(" ", "|")
SENTENCE_OPENERS = "A|About|After|An|As|At|But|He|Her|Here|If|In|It|Many|More|Now|One|Other|She|Some|That|The|Their|Then|There|These|They|This|We|What|When|While|You"  # noqa: E501
RULES = (
    r"(?i:(can)not|(gon|wan)na|(got)ta|(lem|gim)me|('t)(?:is|was))",
    r"(</?[A-Za-z][\w:.-]*/?>)",
    rf"({WORD}){CLITIC}",
    r"([A-Za-z]*[A-MO-Za-mo-z])[nN]'[tT]",
    rf"({WORD})",
    r"((?i:'n'?|[ldj]'|dunkin'|somethin'|ol'|'em|'[2-9]0s|'till?|'cause|c'mon|e'er|s'mores|ev'ry|li'l|nat'l))",
    rf"([A-HJ-XZn]'{LETTER}{{2,}}|{LETTER}+[aeiouyAEIOUY]'[aeiouA-Z]{LETTER}*)",
    rf"([yY]'){LETTER}",
    r"(https?://[^\s\"<>|()]+[^\s\"<>|.!?(){},-])",
    r"([A-Za-z0-9][^\s\"<>|()]*@(?:[^\s\"<>|().]+\.)*[^\s\"<>|().]+)",
    rf"(@[A-Za-z_]\w*|#{WORD})",
    rf"({CLITIC})(?![A-Za-z]).",
    r"([nN]'[tT])(?![A-Za-z]).",
    r"([-+]?(?:\d*(?:[.:,]\d+)+|\d+))",
    r"((?:\d{1,4}[- ])?\d{1,4}/\d{1,4})",
    r"([A-Za-z0-9]+(?:-[A-Za-z]+){0,2}(?:/[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}){1,2})",
    rf"([A-Za-z])\.\s+(?:{SENTENCE_OPENERS})\s",
    rf"((?:(?i:{ABBREVIATIONS}|ph\.d)|Ark|Del|Ill|La|Mass|Miss|Ore|Pa|Tex|Wash|{ACRONYM}|[A-Za-z])\.)",
    r"((?i:ca|figs?|prop|nos?|art|pp|op)\.)\s?\d",
    rf"((?:{WORD}|{COMPOUND})\.)[,;:]",
    r"([A-Za-z0-9][A-Za-z0-9.,]*(?:-(?:[A-Za-z](?:\.[A-Za-z])+\.|[A-Za-z0-9]+))+)",
    rf"({COMPOUND})",
    r"([A-Z]+(?:[+&][A-Z]+)+|[A-Z]*\$|[cC]\+\+|[cCfF]#)",
    r"('\d\d)\s",
    r"([<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]])[^A-Za-z0-9]",
    r"(\.{3,}|-+|[?!]+|\*+|_+|#+|@+|''|``|<<|>>)",
    r"(.)",
)
SPELLINGS = str.maketrans(
    {
        "‐": "-",
        "‑": "-",
        "’": "'",
        "‘": "`",
        "“": '"',
        "”": '"',
        "«": '"',
        "»": '"',
        "—": " -- ",
        "–": " -- ",
        "…": "...",
        "\xad": "",
        "½": " 1/2 ",
        "¼": " 1/4 ",
        "¾": " 3/4 ",
        "€": " $ ",
        "£": " # ",
        "¢": " cents ",
    }
)
BRACKETS = {"[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
#: pycocoevalcap also lists the brackets, but in upper case, so after lower-casing they stay.
DROPPED = re.compile(
    r"""''|``|['`".?!,:;]|-{1,4}|\.{3,}|(?!\w)[\U00010000-\U0010ffff\u200b-\u200f\ufe00-\ufe0f\ufeff]"""
)
PLAIN = re.compile(r"(?!(?i:cannot|gonna|wanna|gotta|lemme|gimme) )[A-Za-z]+(?= )")


@functools.cache
def _compiled(is_ascii: bool) -> tuple[list[re.Pattern[str]], dict[int, str]]:
    """The rules and spellings, on first use, since those for all of Unicode take most of a second."""
    # A variation selector is a mark too, but follows emoji.
    marks = "\u0300" if is_ascii else re.sub("[\ufe00-\ufe0f]", "", _characters("M"))
    spaces = dict.fromkeys(map(ord, "" if is_ascii else foreign_punctuation()), " ")
    return [re.compile(rule.replace(MARKS, marks)) for rule in RULES], spaces | SPELLINGS


def turkish_case(caption: str) -> str:
    """Turkish pairs İ with i, and I with ı. Python would give the first two dots, and the second one."""
    return caption.replace("I", "ı").replace("İ", "i") if re.search("[İıĞğ]", caption) else caption


@functools.lru_cache(maxsize=1 << 16)
def tokenize(caption: str) -> tuple[str, ...]:
    """Lower-case tokens without punctuation. Any white space, a line break too, is a space."""
    caption = re.sub("&(?:amp|quot|apos|lt|gt|nbsp);", lambda entity: html.unescape(entity[0]), caption)
    caption = re.sub(
        r"\bı", "i", turkish_case(caption)
    )  # A sentence may begin with I and show no other Turkish letter.
    rules, spellings = _compiled(caption.isascii())
    text = " ".join(caption.translate(spellings).split()) + " "
    tokens, place = [], 0
    while place < len(text):
        if text[place] == " ":
            place += 1
            continue
        if plain := PLAIN.match(text, place):
            token = plain[0]
        else:
            window = text[place : place + 200]  # Without this limit, a long run of symbols would take quadratic time.
            match = max(filter(None, (rule.match(window) for rule in rules)), key=lambda found: found.end())
            token = match[match.lastindex or 0]
        place += len(token)
        if not DROPPED.fullmatch(token):
            token = token.lower().replace("(", "-lrb-").replace(")", "-rrb-").replace(" ", "\xa0")
            tokens.append(BRACKETS.get(token, token))
    return tuple(tokens)
