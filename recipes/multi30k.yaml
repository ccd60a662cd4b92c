# English to German on Multi30k, with no outside data. docs/results.md has its scores and its time.
# The corpus is by Elliott, Frank, Sima'an and Specia (2016), for non-commercial research.
name: multi30k

data:
  languages: [en, de]
  train:
    source:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.en.gz
      sha256: d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f
    target:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.de.gz
      sha256: 726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6
  dev:
    source:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.en.gz
      sha256: 14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28
    target:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.de.gz
      sha256: f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a
  test:
    flickr2016:
      source:
        url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.en.gz
        sha256: 611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9
      target:
        url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.de.gz
        sha256: 9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8
  vocabulary: {size: 4000, lowercase: source}

# `base` takes one core for an hour, and the other members share a second.
baseline: base
systems:
  base:    {kind: train, minutes: 58}
  r2l:     {kind: train, minutes: 17, seed: 3, encoder_layers: 3, decoder_layers: 2, feed_forward: 384, direction: right-to-left}
  coarse:  {like: r2l, minutes: 14, seed: 4, vocabulary: {size: 7000, model: unigram, lowercase: source}}
  reverse: {like: r2l, minutes: 10, seed: 5, direction: target-to-source}
  ngrams:  {kind: ngram-lm}
  words:   {kind: smt}

  # Both directions' lists, pooled.
  final:
    kind: rerank
    of: [base, r2l]
    features: [coarse, reverse, ngrams, words, mbr, length]
