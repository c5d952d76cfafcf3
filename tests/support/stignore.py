"""Ignore files, and whether each keeps the key at home. tests/real has Syncthing itself confirm them."""

KEY = "shop/.marvin-watch/keys/alpha.key"
INCLUDED = {"lists/more": "#include last", "lists/last": "/shop/.marvin-watch"}
IGNORING = [
    *("*.key", "keys", "keys/", "/shop", "/shop/", "shop/**", "**/keys", "**/shop", "/**.key", "/*/*/*/*.key"),
    *("shop/**/alpha.key", "alph?.key", "[a-c]lpha.key", "[!b]lpha.key", "*.{pem,key}", "{x,{y,keys}}", "alpha\\.key"),
    *("(?i)KEYS", "(?d)(?i)KEYS", "(?i)(?d)KEYS", "  keys  ", "other\r\nkeys\r\n", "keys\n!keys", "!other\n*"),
    *("#include lists/more", "#escape=|\nalpha|.key", ".marvin-watch/keys"),
]
SHARING = [
    *("", "/*.key", "/keys", "shop/*.key", "shop?.marvin-watch", "alpha.key/", "key", "// keys", "# keys", "KEYS"),
    *("[!a]lpha.key", "[^b]lpha.key", "*.{pem,crt}", "\\*.key", "pem,keys", "shop/**/.marvin-watch", "\ufeffkeys"),
    *("!keys\nkeys", "!*.key\n/shop", "(?i)!KEYS\n*", "!(?i)KEYS\n*", "!keys\n#include lists/more"),
]


def lay_out(shared, patterns):
    for name, text in (INCLUDED | {".stignore": patterns, KEY: "secret"}).items():
        (shared / name).parent.mkdir(parents=True, exist_ok=True)
        (shared / name).write_bytes(text.encode())
