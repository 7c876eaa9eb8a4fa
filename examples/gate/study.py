from model import MyNet

from faithfulness_tests import Study, Variant

study = Study(variants=[Variant("mine", build=MyNet, sites={"spatial": "head.attention"})])
