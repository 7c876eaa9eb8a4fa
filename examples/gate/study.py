from model import MyNet

from faithfulness_tests import Study, Variant

mine = Variant("mine", build=MyNet, sites={"spatial": "head.attention"})
study = Study(variants=[mine], criteria=["wp1", "placement", "wp2", "divergence", "deletion"])
