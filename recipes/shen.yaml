# The minimum risk training of Shen et al. (2016) on Multi30k: three seeds beside a control, then losses and alpha.
# docs/mrt.md has the results. The corpus is by Elliott, Frank, Sima'an and Specia (2016), for non-commercial research.
name: shen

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

baseline: transformer
systems:
  # Two starts that are about equally good on dev.
  transformer: {kind: train, encoder_layers: 3, decoder_layers: 2, width: 128, feed_forward: 512, epochs: 5}
  rnnsearch:   {kind: train, architecture: rnnsearch, width: 128, epochs: 3}

  transformer-risk: {kind: mrt, of: transformer, grid: {seed: [1, 2, 3]}}
  rnnsearch-risk:   {kind: mrt, of: rnnsearch, grid: {seed: [1, 2, 3]}}

  # More ordinary training, for as long as MRT takes. The report's CPU column shows how well the times match.
  transformer-control: {kind: train, from: transformer, epochs: 11, seed: 11}
  rnnsearch-control:   {kind: train, from: rnnsearch, epochs: 12, seed: 11}

  stronger:      {like: rnnsearch, epochs: 4}
  stronger-risk: {kind: mrt, of: stronger}

  # The two studies, in shorter runs.
  transformer-loss:  {kind: mrt, of: transformer, updates: 300, grid: {loss: [bleu, ter, nist]}}
  rnnsearch-loss:    {kind: mrt, of: rnnsearch, updates: 300, grid: {loss: [bleu, ter, nist]}}
  transformer-alpha: {kind: mrt, of: transformer, updates: 300, grid: {alpha: [0.1, 1]}}
  rnnsearch-alpha:   {kind: mrt, of: rnnsearch, updates: 300, grid: {alpha: [0.1, 1]}}
