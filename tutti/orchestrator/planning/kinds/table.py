"""Every kind of system, by its name in the file."""

from tutti.orchestrator.planning.kinds import ensemble, external, mrt, pretrained, reranking, statistical, training
from tutti.orchestrator.planning.kinds.system import Kind

KINDS: dict[str, Kind] = {
    "train": training.TRAIN_KIND,
    "pretrained": pretrained.PRETRAINED_KIND,
    "average": training.AVERAGE_KIND,
    "mrt": mrt.MRT_KIND,
    "ensemble": ensemble.ENSEMBLE_KIND,
    "mbr": reranking.MBR_KIND,
    "rerank": reranking.RERANK_KIND,
    "ngram-lm": statistical.NGRAM_KIND,
    "neural-lm": training.NEURAL_LM_KIND,
    "smt": statistical.SMT_KIND,
    "external": external.EXTERNAL_KIND,
}
