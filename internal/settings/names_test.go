package settings

import (
	"testing"

	"github.com/trueup-dev/trueup/internal/jsontest"
)

// Commands of other releases read the published configuration, and reject an unknown key.
func TestPublishedKeysAreStable(t *testing.T) {
	jsontest.ExpectKeys[Config](t, `
		CacheDir LeaderElection Limits.FileSize Limits.Objects Limits.RenderMemory Limits.RenderTime Limits.RepositorySize Listen LogFormat LogLevel
		MassDeletion.Objects MassDeletion.Percent Name Namespace Namespaces Rules.Autoscaled Rules.By Rules.Fields Rules.Kinds Rules.Labels Rules.Managers
		Rules.Names Rules.Namespaces Rules.OnAdded Rules.OnCreate Rules.OnUpdate Rules.Paths Rules.Syncs Rules.Until SecretsDir Sources.AllowedHosts
		Sources.Branch Sources.Commit Sources.Interval Sources.Name Sources.Secret Sources.Semver Sources.Submodules Sources.Tag Sources.Timeout Sources.URL
		Sources.Verify.Mode Sources.Verify.Secret Syncs.DependsOn Syncs.Exclude Syncs.MetadataDefaults.Annotations Syncs.MetadataDefaults.Kinds
		Syncs.MetadataDefaults.Labels Syncs.Mode Syncs.Name Syncs.Namespace Syncs.Needs Syncs.Path Syncs.Prune Syncs.SOPS.Secret Syncs.ServiceAccount
		Syncs.Source Syncs.Substitute.From.ConfigMap Syncs.Substitute.From.Optional Syncs.Substitute.From.Secret Syncs.Substitute.Values Syncs.Timeout
		Syncs.Validation Webhook.Listen Webhook.SecretFile`)
}
