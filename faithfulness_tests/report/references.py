"""The works that the criteria name as their sources."""

from faithfulness_tests.report.findings import Document

WORKS = {
    "Rizzo": "Rizzo, Conati, Jang and Hu. Evaluating the Faithfulness of Saliency-based Explanations for Deep Learning "
    "Models for Temporal Colour Constancy.",
    "Li et al.": "Li, Du, Shi, Zhang and He. Discrimination Assessment for Saliency Maps.",
    "Wiegreffe": "Wiegreffe and Pinter, 2019. Attention is not not Explanation.",
    "Jain": "Jain and Wallace, 2019. Attention is not Explanation.",
    "Serrano": "Serrano and Smith, 2019. Is Attention Interpretable?",
    "Adebayo": "Adebayo, Gilmer, Muelly, Goodfellow, Hardt and Kim, 2018. Sanity Checks for Saliency Maps.",
    "Blücher": "Blücher, Vielhaben and Strodthoff, 2024. Decoupling Pixel Flipping and Occlusion Strategy for "
    "Consistent XAI Benchmarks.",
    "Shrikumar": "Shrikumar, Greenside, Shcherbina and Kundaje, 2016. Not Just a Black Box: Learning Important "
    "Features Through Propagating Activation Differences.",
}


def references(document: Document) -> list[str]:
    cited = " ".join(claim["source"] for claim in document["study"]["claims"].values())
    return sorted(work for name, work in WORKS.items() if name in cited)
