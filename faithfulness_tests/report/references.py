"""The criteria name these works as their sources."""

from faithfulness_tests.findings.document import Document

WORKS = {
    "Rizzo": "Rizzo, Conati, Jang and Hu. Evaluating the faithfulness of saliency-based explanations for deep learning "
    "models for temporal colour constancy.",
    "Li et al.": "Li, Du, Shi, Zhang and He. Discrimination assessment for saliency maps.",
    "Wiegreffe": "Wiegreffe and Pinter, 2019. Attention is not not explanation.",
    "Jain": "Jain and Wallace, 2019. Attention is not explanation.",
    "Serrano": "Serrano and Smith, 2019. Is attention interpretable?",
    "Adebayo": "Adebayo, Gilmer, Muelly, Goodfellow, Hardt and Kim, 2018. Sanity checks for saliency maps.",
    "Nie,": "Nie, Zhang and Patel, 2018. A theoretical explanation for perplexing behaviors of backpropagation-based "
    "visualizations.",
    "Blücher": "Blücher, Vielhaben and Strodthoff, 2024. Decoupling pixel flipping and occlusion strategy for "
    "consistent XAI benchmarks.",
    "Ross,": "Ross, Hughes and Doshi-Velez, 2017. Right for the right reasons: training differentiable models by "
    "constraining their explanations.",
    "Kohlbrenner": "Kohlbrenner, Bauer, Nakajima, Binder, Samek and Lapuschkin, 2020. Towards best practice in "
    "explaining neural network decisions with LRP.",
    "Wallat": "Wallat, Heuss, de Rijke and Anand, 2024. Correctness is not faithfulness in RAG attributions.",
    "Cohen-Wang": "Cohen-Wang, Shah, Georgiev and Madry, 2024. ContextCite: attributing model generation to context.",
    "Shrikumar": "Shrikumar, Greenside, Shcherbina and Kundaje, 2016. Not just a black box: learning important "
    "features through propagating activation differences.",
}


def references(document: Document) -> list[str]:
    cited = " ".join(claim["source"] for claim in document["study"]["claims"].values())
    return sorted(work for name, work in WORKS.items() if name in cited)
