"""What a user of CTranslate2 would write in place of a command: `python script.py MODEL SUBWORDS THREADS < TEXT`."""

import sys

import ctranslate2
import sentencepiece

model = ctranslate2.Translator(sys.argv[1], inter_threads=int(sys.argv[3]), intra_threads=1)
subwords = sentencepiece.SentencePieceProcessor(sys.argv[2])
pieces = subwords.encode(sys.stdin.read().splitlines(), out_type=str)
for result in model.translate_batch(pieces, beam_size=4, max_batch_size=64):
    print(subwords.decode(result.hypotheses[0]))
