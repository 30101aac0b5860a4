package e2e

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/inventory"
)

// overBoth runs a test over HTTP and over SSH. source is the rest of the source, and ends with a comma.
func overBoth(t *testing.T, source string, test func(*testEnv)) {
	t.Helper()
	for _, protocol := range []string{"HTTP", "SSH"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			w := newTestEnv(t, plain, oneSync)
			if w.source = source; protocol == "SSH" {
				w.UseSSH()
			}
			test(w)
		})
	}
}

// PushTag commits, and pushes a tag that it may have to move.
func (w *testEnv) PushTag(name string, changes files, options ...string) {
	w.t.Helper()
	w.PushOnly(changes)
	w.RunGit(append(append([]string{"tag", "--force"}, options...), name)...)
	w.RunGit("push", "--quiet", "--force", "origin", "refs/tags/"+name)
}

func TestRewrittenAndDeletedBranches(t *testing.T) {
	t.Parallel()
	overBoth(t, "branch: main,", func(w *testEnv) {
		w.Launch()
		w.WaitForEvent("SyncFailed", "the repository is empty")
		w.Push(merged(web("1"), numbered("app", "c", 1)))
		first := w.revision
		w.Push(web("2"))
		w.RunGit("reset", "-q", "--hard", first)
		w.Push(web("3"))
		w.ExpectField("deployment/web", image, "web:3")
		w.RunGit("push", "-q", "--force", "origin", first+":main")
		w.WaitForField("deployment/web", image, "web:1")
		w.RunGit("checkout", "-q", "--orphan", "other")
		w.RunGit("branch", "-M", "main")
		w.Push(web("4"))
		w.ExpectField("deployment/web", image, "web:4")

		w.RunGit("push", "-q", "origin", "main:kept")
		w.RunGit("-C", w.remote.Bare, "update-ref", "-d", "refs/heads/main")
		w.WaitForEvent("SyncFailed", `there is no branch "main"`, "one of: kept")
		w.Stop()
		w.WipeCache()
		w.Launch()
		w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
		w.WaitForField("deployment/web", image, "web:4")
		w.ExpectEventCount(0, "Pruned")
	})
}

func TestMovedAndDeletedTag(t *testing.T) {
	t.Parallel()
	overBoth(t, "tag: prod,", func(w *testEnv) {
		w.PushTag("prod", web("1"))
		w.PushOnly(web("untagged"))
		w.Launch()
		w.WaitForField("deployment/web", image, "web:1")
		w.PushTag("prod", web("2"), "-m", "Annotated")
		w.WaitForRevision()
		w.ExpectField("deployment/web", image, "web:2")
		w.RunGit("push", "-q", "origin", ":refs/tags/prod")
		w.WaitForEvent("SyncFailed", `there is no tag "prod"`)
		w.ExpectObjects("deployment/web")
	})
}

func TestSemverTakesTheHighestInItsRange(t *testing.T) {
	t.Parallel()
	overBoth(t, "semver: '>=1.2 <2',", func(w *testEnv) {
		w.PushTag("v1.0.0", web("1.0"))
		w.Launch()
		w.WaitForEvent("SyncFailed", "no tag is a version in the range", "v1.0.0")
		for _, name := range []string{"v1.9.0", "2.0.0", "1.11.0-rc.1", "1.12", "1.10.0"} {
			w.PushTag(name, web(name), "-m", "Release")
		}
		w.WaitForRevision()
		w.ExpectField("deployment/web", image, "web:1.10.0")
		w.Restart()
		w.ExpectField("deployment/web", image, "web:1.10.0")
	})
}

func TestPinnedCommitThatIsNoTip(t *testing.T) {
	t.Parallel()
	overBoth(t, "", func(w *testEnv) {
		w.Push(web("1"))
		pinned, rest := w.revision, w.source
		w.Push(web("2"))
		w.source, w.revision = "commit: "+pinned+","+rest, pinned
		w.Start()
		w.ExpectField("deployment/web", image, "web:1")
		w.source = "commit: '" + strings.Repeat("1", 40) + "'," + rest
		w.Reload(oneSync)
		w.WaitForEvent("SyncFailed", "no branch or tag of the repository has the commit 1111")
		w.ExpectObjects("deployment/web")
	})
}

func TestChangedURLHoldsWhatTheNewRepositoryLacks(t *testing.T) {
	t.Parallel()
	w, other := newDeployedEnv(t, plain, oneSync, merged(web("1"), numbered("app", "c", 1))), newTestEnv(t, plain, "")
	other.Push(web("2"))
	w.url, w.revision = other.remote.URL, other.revision
	w.Reload(oneSync)
	w.WaitForEvent("PruneHeld", "ConfigMap $NS/c-0", "the source has a new URL")
	w.ExpectField("deployment/web", image, "web:2")
	w.WaitForRevision()
	w.Restart()
	w.ExpectObjects("configmap/c-0")
	if caches, _ := filepath.Glob(filepath.Join(w.CacheDir(), "*", "*")); len(caches) != 1 {
		t.Errorf("the caches are %q", caches)
	}
	w.Approve("app")
	w.WaitForDeletion("configmap/c-0")
}

func TestChangedURLStillHoldsAfterABrokenFirstCommit(t *testing.T) {
	t.Parallel()
	w, other := newDeployedEnv(t, plain, oneSync, merged(web("1"), numbered("app", "c", 1))), newTestEnv(t, plain, "")
	other.Push(merged(web("2"), files{"app/bad.yaml": "a: ["}))
	w.url, w.revision = other.remote.URL, other.revision
	w.Reload(oneSync)
	w.WaitForRevision()
	other.Push(files{"app/bad.yaml": gone})
	w.WaitForEvent("PruneHeld", "ConfigMap $NS/c-0", "the source has a new URL")
}

func TestSHA256RepositoryIsNamed(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.RunGit("init", "-q", "--object-format=sha256", "../new")
	w.RunGit("-C", "../new", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-q", "--allow-empty", "-m", "First")
	w.url = strings.Replace(w.remote.URL, "deploy.git", "new/.git", 1)
	w.Launch()
	w.WaitForEvent("SyncFailed", "with SHA-1 commits")
}

func TestServerThatDemandsMultiAckAndFreshClones(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.remote.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodPost && (!bytes.Contains(body, []byte("multi_ack")) || bytes.Contains(body, []byte("have "))) {
			http.Error(rw, "TF401041", http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(rw, r)
	})
	w.Deploy(web("1"))
	w.Push(web("2"))
	w.ExpectField("deployment/web", image, "web:2")
	w.ExpectEventCount(0, "SyncFailed")
}

// signer sets up the clone to sign with a new key, and returns the public one.
type signer func(w *testEnv) string

func signWithSSH(w *testEnv) string {
	key := w.GenerateSSHKey("ed25519", "")
	w.RunGit("config", "gpg.format", "ssh")
	w.RunGit("config", "user.signingkey", key)
	return "# Who may release\nsandbox@example.com namespaces=\"git\" " + w.readFile(key+".pub")
}

func signWithGPG(w *testEnv) string {
	// A socket's path must be short.
	home, err := os.MkdirTemp("", "gpg")
	require(w.t, err)
	gpg, err := sandbox.FindProgram("gpg")
	require(w.t, err)
	// The agent ends when its home goes.
	w.t.Cleanup(func() { _ = os.RemoveAll(home) })
	mustRun(w.t, "gpg", "--homedir", home, "--batch", "--passphrase", "", "--quick-generate-key", "sandbox@example.com", "ed25519")
	script := filepath.Join(home, "sign")
	require(w.t, os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\nexec %q --homedir %q \"$@\"\n", gpg, home), 0o700))
	w.RunGit("config", "gpg.program", script)
	w.RunGit("config", "user.signingkey", "sandbox@example.com")
	return mustRun(w.t, "gpg", "--homedir", home, "--export", "--armor")
}

var signers = map[string]signer{"OpenPGP": signWithGPG, "SSH": signWithSSH}

func TestUnverifiedCommitIsNeverApplied(t *testing.T) {
	t.Parallel()
	for name, sign := range signers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newTestEnv(t, plain, oneSync)
			w.source = "verify: {secret: signers}"
			trusted := sign(w)
			w.WriteSecret("signers", files{"first": trusted})
			w.RunGit("config", "commit.gpgsign", "true")
			w.Deploy(merged(web("1"), numbered("app", "c", 1)))

			// A good signature on other content.
			w.Save(web("forged"))
			w.RunGit("add", "--all")
			signed := w.RunGit("cat-file", "commit", "HEAD")
			writeFiles(t, w.dir, files{"forged": "tree " + w.RunGit("write-tree") + signed[len("tree ")+40:] + "\n"})
			w.RunGit("push", "-q", "--force", "origin", w.RunGit("hash-object", "-t", "commit", "-w", filepath.Join(w.dir, "forged"))+":refs/heads/main")
			w.WaitForEvent("SyncFailed", "is not applied: its signature does not hold")
			w.RunGit("config", "commit.gpgsign", "false")
			w.PushOnly(merged(web("2"), removed(numbered("app", "c", 1))))
			w.WaitForEvent("SyncFailed", "the commit "+w.revision[:7]+" is not applied: it is not signed")
			second := sign(w)
			w.RunGit("config", "commit.gpgsign", "true")
			w.PushOnly(web("3"))
			w.WaitForEvent("SyncFailed", w.revision[:7], "an unknown key signed it")

			w.Stop()
			w.WipeCache()
			w.Launch()
			w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
			w.WaitForEvent("DriftOverwritten", "web:1 to web:hot")
			w.ExpectObjects("configmap/c-0")
			w.WriteSecret("signers", files{"both": trusted + second})
			w.WaitForField("deployment/web", image, "web:3")
		})
	}
}

func TestUnverifiedRevisionIsNotRestored(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.source = "verify: {secret: signers}"
	w.WriteSecret("signers", files{"key": signWithSSH(w)})
	w.RunGit("config", "commit.gpgsign", "true")
	w.Deploy(web("1"))
	w.WriteSecret("signers", files{"key": signWithSSH(w)})
	w.WaitForEvent("SyncFailed", "an unknown key signed it")
	w.Stop()
	w.Delete("deployment/web")
	w.Launch()
	w.WaitUntil("a warning", func() bool { return strings.Contains(w.ReadLog(), "drift is not repaired") })
	w.WaitForPolls()
	w.ExpectField("deployment/web", image, absent)
}

func TestUnverifiedTagIsNeverApplied(t *testing.T) {
	t.Parallel()
	for name, sign := range signers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newTestEnv(t, plain, oneSync)
			w.source = "semver: '*', verify: {secret: signers, mode: tag}"
			w.WriteSecret("signers", files{"key": sign(w)})
			w.PushTag("v1.0.0", web("old"), "--sign", "-m", "Old")
			w.PushTag("v1.1.0", web("1"), "--sign", "-m", "Release")
			w.Start()

			w.RunGit("push", "-q", "origin", "refs/tags/v1.0.0:refs/tags/v1.2.0")
			w.WaitForEvent("SyncFailed", "the tag v1.2.0 is not applied: it was made as the tag v1.0.0")
			w.PushTag("v1.3.0", web("3"))
			w.WaitForEvent("SyncFailed", "v1.3.0 is not applied: it is a lightweight tag")
			w.RunGit("tag", "--force", "-m", "Unsigned", "v1.3.0")
			w.RunGit("push", "-q", "--force", "--tags")
			w.WaitForEvent("SyncFailed", "v1.3.0 is not applied: it is not signed")
			w.ExpectField("deployment/web", image, "web:1")
			w.Stop()
			w.WipeCache()
			w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
			w.Launch()
			w.WaitForField("deployment/web", image, "web:1")
			w.RunGit("tag", "--force", "--sign", "-m", "Signed", "v1.3.0")
			w.RunGit("push", "-q", "--force", "--tags")
			w.WaitForField("deployment/web", image, "web:3")

			w.source = strings.Replace(w.source, "mode: tag", "mode: both", 1)
			w.Reload(oneSync)
			w.WaitForEvent("SyncFailed", "the commit "+w.revision[:7]+" is not applied")
		})
	}
}

func TestLocalDirectoryIsWatchedAndNeverPrunedHalfSaved(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.url, w.interval = "./deploy", "1h"
	both := documents(configMap("a", "k: v"), configMap("b", "k: v"))
	w.Save(files{"app/c.yaml": both, "app/keep.yaml": configMap("keep", "")})
	w.Launch()
	w.WaitForField("configmap/b", "data.k", "v")
	w.Save(files{"app/deeper/still/web.yaml": deployment("image: web", "")})
	w.WaitForField("deployment/web", image, "web")

	w.Save(files{"app/c.yaml": configMap("a", "k: half")})
	w.WaitForStatus("app", inventory.Progressing, "the directory to stay as it is for 1h")
	w.ExpectField("configmap/a", "data.k", "half")
	w.interval = "300ms"
	w.Save(files{"app/c.yaml": ""})
	w.Reload(oneSync)
	w.WaitForStatus("app", inventory.Progressing, "app/c.yaml, which is empty")
	w.Save(files{"app/c.yaml": both})
	w.WaitForStatus("app", inventory.Synced)
	w.ExpectEventCount(0, "Pruned")

	w.Save(files{"app/c.yaml": gone})
	w.WaitForDeletion("configmap/a", "configmap/b")
}

func TestLocalDirectoryIsNotPrunedWhileItChangesOrIsAway(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.url, w.interval = "./deploy", "5s"
	w.Save(files{"app/a.yaml": configMap("a", ""), "app/b.yaml": configMap("b", "k: v")})
	w.Launch()
	w.WaitForField("configmap/b", "data.k", "v")
	for began := time.Now(); time.Since(began) < 7*time.Second; time.Sleep(20 * time.Millisecond) {
		w.Save(files{"app/a.yaml": configMap("a", "") + "\n# " + time.Now().String(), "app/b.yaml": gone})
	}
	require(t, os.Rename(w.remote.Work, w.remote.Work+".away"))
	w.WaitForEvent("SyncFailed", "read the directory")
	// The clock alone must not end the wait.
	time.Sleep(6 * time.Second)
	w.ExpectObjects("configmap/b")

	require(t, os.Rename(w.remote.Work+".away", w.remote.Work))
	w.WaitUntil("a prune, though a file that no sync reads keeps changing", func() bool {
		w.Save(files{"nohup.out": time.Now().String()})
		return w.Get("configmap/b") == nil
	})
}

func TestBurstOfWebhookCallsIsMerged(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync+"webhook: {listen: '127.0.0.1:0', secretFile: token}")
	w.interval = "1h"
	writeFiles(t, w.dir, files{"token": "s3cret\n"})
	w.Deploy(web("1"))
	release := make(chan struct{})
	w.remote.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		<-release
		next.ServeHTTP(rw, r)
	})
	w.PushOnly(web("2"))
	before := w.remote.Listings.Load()
	for range 100 {
		w.CallWebhook()
	}
	close(release)
	w.WaitForRevision()
	w.ExpectCommandOutput(1, "sync --wait --timeout 1s")
	if polls := w.remote.Listings.Load() - before; polls > 4 {
		t.Errorf("100 calls and one command cost %d polls", polls)
	}
}

type counter struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (c counter) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.ResponseWriter.Write(p)
}

func TestSmallCommitCostsLittleAndTheCacheStaysBounded(t *testing.T) {
	t.Parallel()
	const size = 6 << 20
	noise := func(seed byte) files {
		content := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
		return files{"assets/large.bin": string(content)}
	}
	w := newTestEnv(t, plain, oneSync)
	w.RunGit("config", "core.compression", "0")
	w.Deploy(merged(web("0"), noise(0)))
	var sent atomic.Int64
	w.remote.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost {
			rw = counter{rw, &sent}
		}
		next.ServeHTTP(rw, r)
	})
	if w.Push(web("1")); sent.Load() > 5000 {
		t.Errorf("a commit of one line cost %d bytes", sent.Load())
	}

	const commits = 18
	for i := range byte(commits) {
		w.Push(noise(i + 1))
	}
	var total int64
	require(t, filepath.WalkDir(w.CacheDir(), func(_ string, entry fs.DirEntry, err error) error {
		if info, infoErr := entry.Info(); err == nil && infoErr == nil {
			total += info.Size()
		}
		return err
	}))
	if total > commits*size/2 {
		t.Errorf("after %d commits of %d bytes, the cache has %d", commits, size, total)
	}
}
