"""Finds what looks like a secret in text. This is Tiller's one list of key patterns.

A secret is known by its format (`ghp_…`), by its name (`password = …`), by its place in a URL or a
command, or by the file that it is in. Nothing is taken for being random alone, so hashes and ids
stay readable. Every pattern is bounded or possessive, which keeps the search linear.
"""

import re
import string
from collections.abc import Iterator
from functools import cache, lru_cache

Span = tuple[int, int]

# Each is followed by at least 20 characters of key.
PREFIXES = tuple(
    """sk- sk_live_ sk_test_ rk_live_ rk_test_ whsec_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat-
    gldt- glft- glrt- glptt- glcbt- glimt- gloas- glsoat- glagent- GR1348941 xoxa- xoxb- xoxe-
    xoxo- xoxp- xoxr- xoxs- xapp- xai- gsk_ hf_ r8_ pplx- tvly- npm_ pypi- rubygems_ dckr_pat_
    AIza GOCSPX- ya29. dop_v1_ doo_v1_ shpat_ shpss_ shpca_ sq0csp- sq0atp- sbp_ sb_secret_
    lin_api_ ntn_ figd_ PMAK- NRAK- glsa_ sntrys_ sntryu_ hvs. dp.pt. dp.st. pscale_pw_
    pscale_tkn_ tskey- xkeysib- ATATT3 AKCp AGE-SECRET-KEY-1 ops_eyJ p8e- LTAI ABSK
    bedrock-api-key- CLOJARS_ dor_v1_ duffel_live_ dt0c01. EZAK EAAA EAAC EAAM FLWSECK fo1_ fm1a_
    fm1r_ fm2_ fio-u- glffct- glc_ eyJrIjoi HRKU- api_org_ NRII- sha256~ pscale_oauth_ pul- rdme_
    shippo_live_ shppa_ sgp_ hvb. lsv2_ pcsk_ nvapi-""".split()
)
_STARTS = (*PREFIXES, "AKIA", "ASIA", "SG.", "eyJ")
KEY_FORMAT = (
    rf"(?:{'|'.join(map(re.escape, PREFIXES))})[\w-]{{20,}}+(?:[.+][\w+/=-]{{6,}}+)*+"
    r"|A[KS]IA[A-Z0-9]{16}\b"  # AWS
    r"|SG\.[\w-]{22}\.[\w-]{43}"  # SendGrid
    r"|eyJ[\w-]{8,400}+\.eyJ[\w-]{8,}+\.[\w-]*+"  # a JSON Web Token
    r"|dapi[0-9a-f]{32}\b|pat\w{14}\.[0-9a-f]{64}|\w{14}\.atlasv1\.[\w=-]{60,}+"  # Databricks…
    r"|\w{3}\dQ~[\w~.-]{31,34}"  # Microsoft Entra
    r"|SK[0-9a-f]{32}\b|key-[0-9a-f]{32}\b|[0-9a-f]{32}-us\d\d?\b"  # Twilio, Mailgun, Mailchimp
    r"|\d{8,10}:AA[\w-]{33}|[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,38}\b"  # Telegram, Discord
)
LONGEST = 8000  # characters: a private key of 8,192 bits fits

_ARMOUR = "-----BEGIN "
_BASE64 = "[A-Za-z0-9+/=]"
# Between two lines of a key: a real or escaped line end, quotes, and the prefix of grep or a diff.
_BREAK = r"""(?:[\s"',+]|\\{1,2}[rn]){1,60}+(?:(?:[\w./-]{1,200}?[:-])?\d{1,7}[:\t-]\s{0,40})?"""
_LEAD = rf"(?:{_BREAK}(?:(?<=\n)[\w./-]{{1,200}}:\s{{0,40}}|[#>-] ?)?)"
_END = r"-{4,5}END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PRIVATE_KEY = (
    rf"{_ARMOUR}[A-Z0-9 ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----"
    rf"(?:{_BREAK}(?:Proc-Type|DEK-Info|Version|Comment): [\w ,.:/-]{{1,80}}){{0,3}}"
    rf"(?:{_LEAD}?{_BASE64}{{16,}}+)++(?:(?:{_LEAD}{_BASE64}{{1,15}}+){{0,2}}{_LEAD}?{_END}"
    rf"|\n{_BASE64}{{1,15}}\Z)?"
)
# Each pattern is tried only where the text holds its hint. Its last group is the secret.
_PLACES = {
    "PRIVATE KEY": f"({_PRIVATE_KEY})",
    "PRIVATE KEY-----": rf"(?m)^((?:{_BASE64}{{1,76}}\r?\n){{1,130}}+){_END}",
    "Private-Lines:": rf"Private-Lines: \d+\s+((?:{_BASE64}{{16,}}+\s*+)+)",
    "hooks.slack.com": r"hooks\.slack\.com/\w+/T\w+/\w+/(\w{20,})",
    "/api/webhooks/": r"/api/webhooks/\d+/([\w-]{40,})",
}
_LOGINS = {
    "://": r"""://[^\s/:@"'`\[]{0,100}+:([^\s/"'`\\]{1,400})@(?=[\w\[])""",
    "@tcp(": r"\w:([^\s:\"'`]{1,100})@tcp\(",
    "curl ": r"""\s(?:-u ?|--user[ =])["']?[\w.@-]{0,100}:([^\s"'`]++)""",
    "mysql": r"""mysql\w{0,10} [^\n|;]{0,200}?(?<= )-p["']?([^\s"'`]++)""",
    "sshpass": r"""sshpass -p ?["']?([^\s"'`]++)""",
    " login ": r"""(?:docker|podman|az) login [^\n|;]{0,200}?(?<= )-p ["']?([^\s"'`]++)""",
    "redis-cli": r"""redis-cli [^\n|;]{0,200}?(?<= )-a ["']?([^\s"'`]++)""",
}
_URL_TOKEN = r"://([\w-]{20,400}+)(?::x-oauth-basic|:)?@"

_PASSWORD = "password|passwd|passphrase|pass|pwd|pw|secret"
_KEY = "token|key_base|key-data|key|credentials?|authorization|auth|bearer|cookie|pat|sig|signature"
_NAME = rf"(?:{_PASSWORD}|{_KEY})(?:[_-]?(?:v?\d|prod|production|live|staging|dev|value|b64))?\b"
_LONG_NAME = r"(?:secret|token|api_?key|password)(?:_[a-z\d]{1,12}+){1,3}\b"  # TOKEN_FOR_CI
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_SECRET_KEY = (
    r"(?:api|access|secret|private|signing|encryption|master|licen[sc]e|auth|client|app|account"
    r"|application|subscription|service|admin|shared|hmac|jwt|deploy)[_. -]?key"
)
_SEPARATOR = r"""(?x:
    \\?["']?\s{1,40}(?:\\?["'])?value\\?["']?[ ]?[:=][ ]?   # name: X, then value: Y
  | (?:\\?["'`*]){0,2}\]?[ \t]{0,40}(?::[ ]?(?:str|string|String)[ ]?=|:=|=>|=|:)\**[ \t]{0,40}
    (?:[|>]-?\r?\n[ ]{1,40})?
  | ["'],[ ]?(?=["']) | > | [ ]is:?[ ] | [ ]
)"""
_SCHEME = r"(?:(?:[Bb]earer|Basic|[Tt]oken|Bot) )?"
_BARE = r"""[^\s"'`,;<\\]"""
_JUDGED = 120  # only this many characters of an unquoted value are examined
_VALUE = (
    rf"""(?:[bru]?(?P<quote>\\?["'`]){_SCHEME}(?P<quoted>[^\n]{{1,200}}?|[^\s"'`]{{1,{LONGEST}}}+)"""
    rf"""(?:(?P=quote)|$)|{_SCHEME}(?P<bare>{_BARE}{{1,{_JUDGED}}}+))"""
)

_REFERENCE = (
    r"\$[{(A-Z_]|\$[a-z_]+\Z|\$\d|[<{\[(]|%[(\w]\w*[%)]?\w?\Z|.*(?:\$[{(]|\{\{|#\{|\{\w*\}|\.\.\.|…)"
    r"|.*\[(?:redacted|secret\b)|!\w+\Z|ENC[\[(]|@\w+[/@]"
)
_LOCATION = r"[a-z][\w+]*://|[~.]{0,2}/[\w.-]+(?:/[\w.-]*)*\Z|arn:|[\^~>=<v]*\d+\.[\dx*]|sha\d+[-:]"
_SAMPLE = (
    r"(?i)example|your|fake|dummy|sample|placeholder|change.?(?:me|this)|replace|mock|invalid"
    r"|wrong|(?<![a-z])test|(?-i:xxx|XXX)|\*\*\*|abcde|(?<!\d)0?12345678|(.)\1{5}"
)
_FILLER = (
    r"(?i)pass(?:word|wd|phrase)?|p[a@]ssw[o0]rd|pwd|s[e3]cr[e3]t|token|key|api|access|auth|my|new"
    r"|old|some|user(?:name)?|admin|root|guest|postgres|mysql|foo|bar|baz|abc|xyz|hunter2|true"
    r"|false|null|none|string|required|optional|0?12?3?4?5?6?|456|789|[\W_2]"
)
_RANDOM = (
    r"(?:\d[a-zA-Z]{1,4}){3}|(?:[A-Z]{1,4}[a-z]{1,2}){4}|[\da-f]{24}|\d[a-z]{0,2}[A-Z]{1,3}[a-z]?\d"
)
_IDENTIFIER = r"[-@:#.*&!]{0,2}[A-Za-z_$][A-Za-z_$./:?-]*+(?:(?:\d\d?|256|384|512)[A-Za-z_$./-]*+)?"

# Files whose every value may be a secret, and files of settings, where a password may be a word.
_SECRET_FILE = (
    r"(?i)(?:\.env(?:\.[\w.-]+)?|[\w.-]+\.env|\.(?:envrc|npmrc|pypirc|netrc|dockercfg|dev\.vars)"
    r"|[\w.-]+\.tfvars(?:\.json)?|(?:[\w.-]*[._-])?(?:secrets?|credentials)"
    r"(?:(?:\.\w+)?\.(?:ya?ml|json|toml|ini|properties|txt|conf|cfg|xcconfig))|\.secrets|credentials)"
)
_SETTINGS_FILE = r"(?i).*(?:\.(?:ya?ml|json|toml|ini|cfg|cnf|conf|config|properties|xml)|\.\w+rc)"
_SAMPLE_FILE = r"(?i)\b(?:example|sample|template|dist|defaults)\b"
_NO_SETTINGS = (
    r"(?i)\b(?:locales?|i18n|lang|translations?|messages|strings|lock|schemas?|fixtures)\b"
)
_SETTING = (
    r"""(?m)(?<![\w.-])([\w.-]{1,100}+)["']?[ \t]{0,40}[:=>][ \t]{0,40}"""
    r"""(?:"([^"\n]{1,8000}+)"|'([^'\n]{1,8000}+)'|([^\s"'<]{1,8000}+)(?=</|[ \t]*\r?$|[ \t]+#))"""
)
_PLAIN_SETTING = r".{1,7}|[\d.:/]+|(?=.{,20}\Z)[a-z][a-z./_-]*(?:\d\d?[a-z./_-]*)?|[\w.+-]+@[\w.-]+"


def find_secrets(text: str, source: str = "", *, typed: bool = False) -> list[Span]:
    """Sorted and disjoint. `source` is the path or the command that the text came from.

    In what a person `typed`, a long random word counts even with nothing to mark it.
    """
    if len(text) < 8:
        return []
    spans = [*_by_format(text), *_by_place(text), *_by_name(text), *_by_file(text, source)]
    if typed:
        words = _compiled(r"(?<![^\s\"'`(])[A-Za-z0-9][\w+/-]{27,200}+=*(?![^\s\"'`),.])")
        spans += [word.span() for word in words.finditer(text) if _is_mixed_and_random(word[0])]
    return merged(spans)


def merged(spans: list[Span]) -> list[Span]:
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start < result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        else:
            result.append((start, end))
    return result


def unfinished(text: str) -> int:
    """How many characters at the end of a stream may turn out to be part of a secret."""
    tail = text[-LONGEST:]
    if (start := tail.rfind(_ARMOUR)) >= 0:
        under_way = (
            r"[A-Z0-9 ]{0,32}-{0,4}|[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
            r"""(?:Proc-Type:|DEK-Info: [\w-]+|[\w+/=\s\\"',])*+(?:-{1,5}[A-Z0-9 ]{0,36}-{0,4})?"""
        )
        if _compiled(under_way).fullmatch(tail, start + len(_ARMOUR)):
            return len(tail) - start
    line = tail[tail.rfind("\n") + 1 :]
    word = line[line.rfind(" ") + 1 :]
    starts = [len(line)]
    for run in _compiled(r"(?<![\w-])[\w-]").finditer(word):
        rest = word[run.start() :]
        may_be_key = rest.startswith(_STARTS) or any(each.startswith(rest) for each in _STARTS)
        if may_be_key and _compiled(r"[\w.-]+").fullmatch(rest):
            starts.append(len(line) - len(rest))
            break
    if "://" in word and (url := _compiled(r"://([^\s/]*+|hooks\.slack\S*)\Z").search(word)):
        starts.append(len(line) - len(url[1]))
    value = rf"""{_SEPARATOR}({_SCHEME}(?:["'`][^"'`]{{0,200}}|[bru]?["'`]?[^\s"'`]*+))\Z"""
    for name in _names(line):
        if found := _compiled(value).match(line, name.end()):
            starts.append(found.start(1))
    if not tail.endswith(("KEY-----", "BLOCK-----")):  # these dashes close a key, and open none
        starts += [len(line) - n for n in range(1, len(_ARMOUR)) if line.endswith(_ARMOUR[:n])]
    return len(line) - min(starts)


def is_cut_key(text: str) -> bool:
    """Whether text that `unfinished` held back reveals part of a key when the stream ends."""
    if text.startswith(_ARMOUR):
        return bool(re.search(rf"PRIVATE KEY[A-Z ]*-----\s*{_BASE64}{{8}}", text))
    body = next((text[len(start) :] for start in _STARTS if text.startswith(start)), "")
    return len(body) > 3 and not _reads_as_words(body) and not _is_sample(body)


def _by_format(text: str) -> Iterator[Span]:
    for key in _compiled(rf"\b(?:{KEY_FORMAT})").finditer(text):
        before = text[max(0, key.start() - 24) : key.start()]
        is_within_data = _compiled(rf"(?:{_BASE64}{{23}}[+/]|\w-)\Z").search(before)
        body = key[0].removeprefix(next(filter(key[0].startswith, _STARTS), ""))
        if not is_within_data and not _reads_as_words(body) and not _is_sample(body):
            yield key.span()
    # Most vendors, listed or not, write a short name and then letters of both cases.
    for tail in _compiled(r"_(?<=[a-z]{2}_)([A-Za-z0-9]{32,128}+)(?![\w+/-])").finditer(text):
        is_random = _is_jumbled(tail[1]) and not _is_sample(tail[1])
        name = _compiled(r"(?<![\w+/.-])[a-z_]{2,12}\Z")
        if is_random and (prefix := name.search(text, max(0, tail.start() - 12), tail.start())):
            yield prefix.start(), tail.end()


def _by_place(text: str) -> Iterator[Span]:
    for hint, pattern in _PLACES.items():
        if hint in text:
            yield from (found.span(1) for found in _compiled(pattern).finditer(text))
    for hint, pattern in _LOGINS.items():
        if hint in text:
            logins = _compiled(pattern).finditer(text)
            yield from (found.span(1) for found in logins if not _is_placeholder(found[1]))
    if "://" in text:
        users = _compiled(_URL_TOKEN).finditer(text)
        yield from (user.span(1) for user in users if _is_secret_like(user[1]))


def _by_name(text: str) -> Iterator[Span]:
    pattern, end = _compiled(rf"(?m)(?P<separator>{_SEPARATOR}){_VALUE}"), 0
    for word in _names(text):
        if word.end() < end or not (found := pattern.match(text, word.end())):
            continue
        group = "quoted" if found["quoted"] else "bare"
        start, value = found.start(group), found[group]
        if len(value) < 6:
            continue
        before = text[max(0, word.start() - 40) : word.start()]
        name = before[len(before.rstrip(_NAME_CHARACTERS)) :] + text[word.start() : word.end()]
        if group == "bare":
            if before[: len(before) + len(word[0]) - len(name)].endswith(("?", "&")):
                value = value.partition("&")[0]  # in a URL's query
            value = _compiled(r"\)[\[\].]").split(value)[0].rstrip(".:)]}*")
        if len(value) >= 6 and _is_named_secret(name, value, found) and not _is_placeholder(value):
            end = start + len(value)
            if group == "bare" and end == found.end():
                rest = _compiled(f"{_BARE}+").match(text, end)
                end = rest.end() if rest else end
            yield start, end


def _names(text: str) -> Iterator[re.Match[str]]:
    """Words that may name a secret. Lower-casing first is much faster than ignoring case."""
    lower = text.lower() if text.isascii() else text.encode("ascii", "replace").decode().lower()
    return _compiled(f"{_NAME}|{_LONG_NAME}").finditer(lower)


def _is_named_secret(name: str, value: str, found: re.Match[str]) -> bool:
    kind, separator = _kind_of(name), found["separator"]
    if not kind or _compiled(_LOCATION).match(value):
        return False
    is_prose = separator.strip() in ("", "is", "is:") or separator.rstrip().endswith(",")
    if is_prose and name.lower() == "pass":
        return False
    if kind == "key":  # a cache or a map has keys too, which are often hashes
        is_announced = name.endswith("KEY") or name == "Cookie" or separator.startswith(" is")
        return _is_mixed_and_random(value) or (is_announced and _is_long_and_random(value))
    if found["bare"]:
        if _compiled(r"[\w$.?!*&:@-]*[(\[{]|[A-Za-z_$]\w*(?:(?:\??\.|->|::)[A-Za-z_]\w*)+\Z").match(
            value
        ):
            return False  # code
        after = found.string[found.end() : found.end() + 1]
        is_variable = (
            name.isupper() and separator == "=" and after != "," and value == found["bare"]
        )
        is_in_connection = found.string.endswith(";", 0, found.start() - len(name))
        if is_variable or (is_in_connection and separator == "=" and name[0].isupper()):
            return not _compiled(r"[A-Z_]+|[\d.]{,7}").fullmatch(value)
    elif kind == "password" and not is_prose and _is_passphrase(value):
        return True
    return _is_secret_like(value) and (kind == "password" or len(value) >= 12)


def _by_file(text: str, source: str) -> Iterator[Span]:
    for start, end, is_secret_file in _settings_in(text, source):
        for setting in _compiled(_SETTING).finditer(text, start, end):
            name, value = setting[1], setting[setting.lastindex or 0]
            is_named = _kind_of(name) in ("password", "token")
            if _compiled(f"{_REFERENCE}|{_LOCATION}|//|[|>]-?\\Z").match(value):
                continue
            if is_secret_file and is_named:
                is_secret = not _compiled(r"(?i)true|false|null|\d{,3}").fullmatch(value)
            elif is_secret_file:
                is_secret = not _compiled(_PLAIN_SETTING).fullmatch(value)
            else:
                is_word = len(value) >= 6 and " " not in value and value.isascii()
                is_pointer = _compiled(r"[A-Z_]+|[*&]\w+").fullmatch(value)
                is_secret = is_named and is_word and not is_pointer and not _is_placeholder(value)
                is_secret &= _kind_of(name) == "password" or len(value) >= 16
            if is_secret:
                yield setting.span(setting.lastindex or 0)


def _settings_in(text: str, source: str) -> Iterator[tuple[int, int, bool]]:
    """The parts of the text that are from a file of settings, and whether it is one of secrets."""
    parts = [(0, len(text), path) for path in set(_compiled(r"[\w./-]+").findall(source[:2000]))]
    if "diff --git " in text:
        diffs = _compiled(r"(?m)^diff --git .*/(.*)\n(?:(?!diff --git ).*\n?)*+").finditer(text)
        parts += [(*diff.span(), diff[1]) for diff in diffs]
    if _compiled(r"\b(?:[ef]?grep|rg|ag)\b").search(source):
        hits = _compiled(r"(?m)^([\w./-]{1,300}?)(?::\d+:|-\d+-|:)(.*)").finditer(text)
        parts += [(*hit.span(2), hit[1]) for hit in hits]
    if "kind: Secret" in text:  # of Kubernetes
        blocks = _compiled(r"(?m)^( *)(?:stringData|data):\r?\n(?:\1 .*\n?)++").finditer(text)
        parts += [(*block.span(), ".secrets") for block in blocks]
    found: dict[Span, bool] = {}
    for start, end, path in parts:
        if _compiled(_SAMPLE_FILE).search(name := path.rpartition("/")[2]):
            continue
        if _compiled(_SECRET_FILE).fullmatch(name):
            found[start, end] = True
        elif _compiled(_SETTINGS_FILE).fullmatch(name) and not _compiled(_NO_SETTINGS).search(path):
            found.setdefault((start, end), False)
    return ((*span, is_secret_file) for span, is_secret_file in found.items())


@lru_cache(maxsize=1024)
def _kind_of(name: str) -> str | None:
    """What a name says of its value: a `password`, a `token`, or a `key` that may be either."""
    lower = _compiled(r"(?<=[a-z])(?=[A-Z])").sub("_", name).lower()
    if not (word := _compiled(_NAME + r"\Z").search(lower)):
        return "key" if _compiled(_LONG_NAME + r"\Z").search(lower) else None
    is_within_a_word = lower[: word.start()][-1:].isalpha()
    if is_within_a_word and not word[0].startswith(("passw", "secret", "token", "key")):
        return None  # bypass, compat
    if name == "PWD" or _compiled(r"pub(?:lic|lishable)?.?key|(?:page|next).?token").search(lower):
        return None
    if _compiled(_PASSWORD).match(word[0]):
        return "password"
    is_vague = word[0].startswith(("key", "sig", "cookie")) and not _compiled(_SECRET_KEY).search(
        lower
    )
    return "key" if is_vague else "token"


def _is_placeholder(value: str) -> bool:
    is_filler = len(_compiled(_FILLER).sub("", value)) < 2
    return is_filler or bool(_compiled(_REFERENCE).match(value)) or _is_sample(value)


def _is_sample(value: str) -> bool:
    """A real key can spell `test` or `xxx` by chance, or be a vendor's test key."""
    if not _compiled(_SAMPLE).search(value):
        return False
    is_marked = _compiled(r"(?i)example|placeholder|abcdef|([^A])\1{7}").search(value)
    return bool(is_marked) or not (_compiled(_RANDOM).search(value) or _is_jumbled(value))


def _reads_as_words(value: str) -> bool:
    """Whether it reads like a name, such as `hf_hub_download_v2`. Random keys rarely do."""
    word = (
        r"[A-Z]?[a-z]{2,16}+(?![a-z])|(?<![^._-])(?:[A-Z]{1,14}|[a-z])(?![A-Za-z])|\d{1,8}+|[._-]"
    )
    is_wordy = _compiled(f"(?:{word})++").fullmatch(value) and not _is_jumbled(value)
    return bool(is_wordy) and len(_compiled(r"\d+[A-Za-z]").findall(value)) < 2


def _is_secret_like(value: str) -> bool:
    """Letters with digits, but no name such as `sha256sum` or `Uint8Array`."""
    if len(value) < 8 or not _compiled(r"[!-~]+").fullmatch(value):
        return False
    if _compiled(_IDENTIFIER).fullmatch(value):
        return len(value) >= 16 and _is_jumbled(value)
    return bool(_compiled(r"\d").search(value) and _compiled("[A-Za-z]").search(value))


def _is_passphrase(value: str) -> bool:
    """Whether it could be a password such as `Winter!sComing` or `correct-horse-battery`."""
    pattern = r"(?=.*[A-Za-z]{3})(?=\S*\w[!@#$%^&*+?]|\S*\d)\S{8,}|(?:[a-z]+-){3,}[a-z]+|[a-z]{20,}"
    return value.isascii() and bool(_compiled(pattern).fullmatch(value))


def _is_long_and_random(value: str) -> bool:
    return len(value) >= 16 and _is_secret_like(value) and bool(_compiled(_RANDOM).search(value))


def _is_mixed_and_random(value: str) -> bool:
    is_token = _compiled(r"(?!sha\d+-)[\w+/-]{20,200}=*").fullmatch(value)
    return bool(is_token) and _is_jumbled(value) and not _is_sample(value)


def _is_jumbled(value: str) -> bool:
    """Random letters change case far more often than those of a name."""
    lower_runs = _compiled("[a-z]+").findall(value)
    letters = sum(map(len, lower_runs))
    is_mixed = len(lower_runs) >= 4 and len(_compiled("[A-Z]+").findall(value)) >= 4
    singles = sum(len(run) == 1 for run in lower_runs)
    return is_mixed and (letters < 2.6 * len(lower_runs) or singles * 3 > len(lower_runs))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Compile a pattern on first use, so that start-up does not pay for it."""
    return re.compile(pattern, re.ASCII)
