package settings

import "testing"

func TestPodListensWhereTheChartLooks(t *testing.T) {
	c := newDefaultConfig().withPodDefaults("shop\n")
	if c.Namespace != "shop" || c.Listen != ":8080" || c.Webhook.Listen != ":9292" || !c.LeaderElection {
		t.Errorf("got %+v", c)
	}
}
