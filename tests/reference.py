"""Every model again in NumPy, from its equations: one image, one caption, no padding, float64."""

import itertools

import numpy as np

START, END = 1, 2


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


def relu(x):
    return np.maximum(x, 0)


def lstm(gates, c):
    i, j, f, o = np.split(gates, 4)
    c = c * sigmoid(f + 1) + sigmoid(i) * np.tanh(j)
    return sigmoid(o) * np.tanh(c), c


def yan(w, settings, regions, words):
    f, h, c = {}, {}, {}
    if settings.normalize:
        regions = {b: (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) for b, x in regions.items()}
    for b in settings.branches:
        f[b] = relu(regions[b] @ w[f"{b}/input/w"] + w[f"{b}/input/b"]) if settings.projection else regions[b]
        h[b], c[b] = (np.tanh(f[b].mean(0) @ w[f"{b}/initial/w_{p}"] + w[f"{b}/initial/b_{p}"]) for p in "hc")
    for word in words:
        x, before, alphas = w["embedding"][word], dict(h), {}
        for b in settings.branches:
            hidden = relu(f[b] @ w[f"{b}/attention/w_f"] + h[b] @ w[f"{b}/attention/w_a"] + w[f"{b}/attention/b_a"])
            alphas[b] = softmax(hidden @ w[f"{b}/attention/w_att"][:, 0])
            z = alphas[b] @ f[b] * (sigmoid(h[b] @ w[f"{b}/gate/w_s"] + w[f"{b}/gate/b_s"]) if settings.gate else 1)
            gates = x @ w[f"{b}/lstm/w_word"] + z @ w[f"{b}/lstm/w_context"] + h[b] @ w[f"{b}/lstm/w_hidden"]
            if b == "local" and "global" in h:
                gates += (h if settings.global_state == "current" else before)["global"] @ w["local/lstm/w_global"]
            h[b], c[b] = lstm(gates + w[f"{b}/lstm/b"], c[b])
        out = np.concatenate(list(h.values()))
        if settings.output == "deep":
            out = np.tanh(out @ w["output/w_dh"] + w["output/b_dh"] + z @ w["output/w_ctx2out"] + x)
        yield out @ w["output/w_out"] + w["output/b_out"], alphas


def dognin(w, settings, regions, words):
    def layer(x, name):
        return x @ w[f"{name}/w"] + w[f"{name}/b"]

    a, kind, units = regions["global"], settings.kind, settings.units
    v = relu(layer(a, "input")) if "input/w" in w else a
    seen = None if kind == "att2all" else relu(layer(a.mean(0), "mean"))
    h = m = np.zeros(units)
    for word in words:
        alpha = np.full(len(a), 1 / len(a))
        if kind == "att2all":
            alpha = softmax(
                np.tanh(layer(v, "attention/key") + h @ w["attention/w_query"]) @ w["attention/w_att"][:, 0]
            )
            seen = alpha @ v
        gates = (
            w["embedding"][word] @ w["lstm/w_word"] + seen @ w["lstm/w_context"] + h @ w["lstm/w_hidden"] + w["lstm/b"]
        )
        if kind == "att2all":
            i, j1, j2, f, o = np.split(gates, 5)
            m = m * sigmoid(f + 1) + sigmoid(i) * np.maximum(j1, j2)
            h = sigmoid(o) * np.tanh(m)
            out = np.concatenate([h, seen])
        else:
            h, m = lstm(gates[: 4 * units], m)
            out = h
        if kind in ("sentinel", "context_aware"):
            s = sigmoid(gates[4 * units :]) * np.tanh(m)
            keys = np.vstack([layer(v, "attention/key"), layer(s, "attention/sentinel")])
            pi = softmax(np.tanh(keys + h @ w["attention/w_query"]) @ w["attention/w_att"][:, 0])
            context, alpha = pi @ np.vstack([v, s]), pi[:-1] / pi[:-1].sum()
            out, seen = context + h, context if kind == "context_aware" else seen
        yield out @ w["output/w_out"] + w["output/b_out"], {"global": alpha}


def steps(w, settings, regions, caption):
    """The logits and attention for each token of the caption."""
    model = yan if settings.kind in ("hierarchical", "global", "local") else dognin
    return list(model(w, settings, regions, [START, *caption[:-1]]))


def discriminator_logit(w, kind, regions, caption):
    h = c = np.zeros(len(w["lstm/w_hidden"]))
    s = []
    for word in caption:
        h, c = lstm(w["embedding"][word] @ w["lstm/w_word"] + h @ w["lstm/w_hidden"] + w["lstm/b"], c)
        s.append(h)
    if kind == "sentence":
        real = softmax(h @ w["output/w"] + w["output/b"])[1]
        return np.log(real / (1 - real))
    if kind != "co_attention":
        branches = ["global", "local"] if kind == "global_local_coherence" else ["global"]
        return (np.concatenate([regions[b].mean(0) for b in branches]) @ w["image/w"] + w["image/b"]) @ h
    s, v = np.array(s), regions["global"] @ w["image/w"] + w["image/b"]
    q, w1, w2, w3, w4, w_a, w_b = (w[f"attention/{name}"] for name in "q w1 w2 w3 w4 w_a w_b".split())
    y = np.tanh(v @ q @ s.T)
    alpha = softmax(np.tanh(v @ w1 + y @ s @ w2) @ w_a[:, 0])
    beta = softmax(np.tanh(s @ w3 + y.T @ v @ w4) @ w_b[:, 0])
    return (alpha @ v @ w["output/u_image"]) @ (beta @ s @ w["output/u_caption"])


def all_captions(words, limit):
    ordinary = range(END + 1, words)
    return [(*body, END) for length in range(limit) for body in itertools.product(ordinary, repeat=length)]


def log_probability(w, settings, regions, caption, limit=None):
    """As sampled: NULL and START never, and END for certain at the limit."""
    found = steps(w, settings, regions, caption)
    return sum(
        np.log(softmax(logits[END:])[y - END])
        for t, (y, (logits, _)) in enumerate(zip(caption, found, strict=True))
        if t + 1 != limit
    )
