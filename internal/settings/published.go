package settings

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/trueup-dev/trueup/internal/policy"
)

// EncodePublished returns what commands need of a configuration. It has no
// credentials, and nothing that is only about the agent's own process.
func (c Config) EncodePublished() string {
	shared := Config{
		Name: c.Name, Namespace: c.Namespace, Namespaces: c.Namespaces,
		Sources: slices.Clone(c.Sources), Syncs: c.Syncs, Rules: c.Rules, MassDeletion: c.MassDeletion, Limits: c.Limits,
	}
	for i, source := range shared.Sources {
		shared.Sources[i].URL = source.GetPublicURL()
	}
	text, _ := json.Marshal(shared) //nolint:errchkjson // It has only plain types.
	return string(text)
}

// DecodePublished is the reverse of EncodePublished.
func DecodePublished(text string) (config Config, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	// A setting that this program passed over would make it predict wrongly.
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&config); err == nil {
		l := &loader{config: config}
		l.applyDefaults()
		config = l.config
		config.Policy, err = policy.New(config.Rules)
	}
	if err != nil {
		return Config{}, fmt.Errorf("read the agent's configuration: %w; use the agent's version of trueup, or pass --config", err)
	}
	return config, nil
}
