package e2e

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

const chart = "charts/trueup"

// RunHelm runs the real helm in the test environment's namespace.
func (w *testEnv) RunHelm(args ...string) string {
	w.t.Helper()
	out, err := w.tryHelm(args...)
	require(w.t, err)
	return out
}

func (w *testEnv) tryHelm(args ...string) (string, error) {
	w.t.Helper()
	expanded := []string{"--kubeconfig", w.cluster.Kubeconfig, "--namespace", w.ns}
	for _, arg := range args {
		expanded = append(expanded, w.expand(arg))
	}
	return run(w.t, []string{"HELM_CACHE_HOME=" + w.dir, "HELM_CONFIG_HOME=" + w.dir, "KUBECACHEDIR=" + w.dir}, "helm", expanded...)
}

// InstallRelease installs or upgrades the release trueup, with the test environment's source and more values.
func (w *testEnv) InstallRelease(values string) string {
	w.t.Helper()
	w.name = "trueup-" + w.ns
	source := fmt.Sprintf("sources: [{url: %q, interval: %s, %s}]\n", w.remote.URL, w.interval, w.source)
	writeFiles(w.t, w.dir, files{"values.yaml": w.expand(source + values)})
	return w.RunHelm("upgrade", "--install", "trueup", chart, "--values", filepath.Join(w.dir, "values.yaml"))
}

func (w *testEnv) getPodSpec() corev1.PodSpec {
	w.t.Helper()
	var installed appsv1.Deployment
	require(w.t, runtime.DefaultUnstructuredConverter.FromUnstructured(w.Get("deployment/trueup").Object, &installed))
	return installed.Spec.Template.Spec
}

var childPID = regexp.MustCompile(`"child-pid": (\d+)`)

// RunPod does the kubelet's part. It runs the binary as the installed Deployment's
// pod: as its user, with its arguments, variables, mounts and token, and with
// a read-only root. Only its ports differ, as all pods share one network here.
func (w *testEnv) RunPod() {
	w.t.Helper()
	bwrap, err := sandbox.FindProgram("bwrap")
	require(w.t, err)
	if _, err := run(w.t, nil, "bwrap", "--unshare-user", "--ro-bind", "/", "/", "true"); err != nil && os.Getenv("CI") == "" {
		skip(w.t, "this machine allows no user namespaces: "+err.Error())
	}
	pod := w.getPodSpec()
	container := pod.Containers[0]
	server, err := url.Parse(w.cluster.Config.Host)
	require(w.t, err)
	account := filepath.Join(w.dir, "serviceaccount")
	writeFiles(w.t, account, files{
		"token": strings.TrimSpace(w.RunKubectl("create", "token", pod.ServiceAccountName)), "ca.crt": string(w.cluster.Config.CAData), "namespace": w.ns,
	})

	args := []string{
		"--info-fd", "1", "--die-with-parent", "--clearenv", "--unshare-user", "--uid", fmt.Sprint(*pod.SecurityContext.RunAsUser),
		"--proc", "/proc", "--dev", "/dev", "--ro-bind", binary, "/trueup", "--ro-bind", account, "/var/run/secrets/kubernetes.io/serviceaccount",
		// The test's binary may be linked with the C library, for the race detector.
		"--ro-bind-try", "/lib", "/lib", "--ro-bind-try", "/lib64", "/lib64", "--ro-bind-try", "/usr/lib", "/usr/lib",
	}
	for _, variable := range append(container.Env, []corev1.EnvVar{
		{Name: "KUBERNETES_SERVICE_HOST", Value: server.Hostname()}, {Name: "KUBERNETES_SERVICE_PORT", Value: server.Port()},
		{Name: "TRUEUP_LISTEN", Value: "127.0.0.1:0"}, {Name: "TRUEUP_WEBHOOK_LISTEN", Value: "127.0.0.1:0"}, {Name: "GORACE", Value: "atexit_sleep_ms=0"},
	}...) {
		args = append(args, "--setenv", variable.Name, variable.Value)
	}
	require(w.t, os.RemoveAll(filepath.Join(w.dir, "volumes")))
	w.RefreshVolumes()
	for _, mount := range container.VolumeMounts {
		args = append(args, map[bool]string{true: "--ro-bind", false: "--bind"}[mount.ReadOnly], filepath.Join(w.dir, "volumes", mount.Name), mount.MountPath)
	}
	if *container.SecurityContext.ReadOnlyRootFilesystem {
		args = append(args, "--remount-ro", "/")
	}

	w.logStart = len(w.ReadLog())
	w.agent, err = sandbox.Start(filepath.Join(w.dir, "trueup.log"), nil, bwrap, append(append(args, "/trueup"), container.Args...)...)
	require(w.t, err)
	w.WaitUntil("the pod to start", func() bool { return childPID.MatchString(w.ReadLog()[w.logStart:]) })
	w.agent.ChildPID, _ = strconv.Atoi(childPID.FindStringSubmatch(w.ReadLog()[w.logStart:])[1])
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
		w.WaitUntil("the probe of "+probe.HTTPGet.Path, func() bool {
			code, _ := w.Fetch(probe.HTTPGet.Path)
			return code == 200
		})
	}
}

// RefreshVolumes writes the pod's ConfigMaps and Secrets as the kubelet does: into a new directory, behind the link ..data.
func (w *testEnv) RefreshVolumes() {
	w.t.Helper()
	for _, volume := range w.getPodSpec().Volumes {
		contents := files{}
		if volume.ConfigMap != nil {
			stored, err := w.newCoreClient().ConfigMaps(w.ns).Get(w.t.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
			require(w.t, err)
			contents = stored.Data
		} else if volume.Secret != nil {
			stored, _ := w.newCoreClient().Secrets(w.ns).Get(w.t.Context(), volume.Secret.SecretName, metav1.GetOptions{})
			for key, value := range stored.Data {
				contents[key] = string(value)
			}
		}
		dir, version := filepath.Join(w.dir, "volumes", volume.Name), ".."+rand.Text()
		require(w.t, os.MkdirAll(dir, 0o755))
		if volume.EmptyDir != nil {
			continue
		}
		writeFiles(w.t, filepath.Join(dir, version), contents)
		old, _ := os.Readlink(filepath.Join(dir, "..data"))
		require(w.t, os.Symlink(version, filepath.Join(dir, "..data_tmp")))
		require(w.t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
		for name := range contents {
			_ = os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name))
		}
		require(w.t, os.RemoveAll(filepath.Join(dir, cmp.Or(old, "..none"))))
	}
}
