"""Where the published weights of the papers' encoders come from."""

from hierattn.system.hub import Repository

RESNET50 = Repository("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef", "773525d5821de224")
DETR = Repository("facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b", "830f5e2eeaada8c8")
DINOV2 = Repository("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "ae1e99fcefd534ed")
