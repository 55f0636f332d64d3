Name:           startd-agent
Version:        0.2.0
Release:        1%{?dist}
Summary:        Execute node for HTCondor pools that knows its hardware
License:        Apache-2.0
Source0:        %{name}-%{version}.tar.gz
%if ! 0%{?fedora}%{?rhel}
Group:          System/Daemons
%endif

BuildRequires:  cmake >= 3.20
BuildRequires:  gcc-c++
%if 0%{?rhel} == 9
BuildRequires:  gcc-toolset-14
%endif
BuildRequires:  cli11-devel
BuildRequires:  cmake(fmt) >= 8
BuildRequires:  cmake(nlohmann_json)
BuildRequires:  pkgconfig(hwloc) >= 2.4
BuildRequires:  pkgconfig(libcrypto) >= 3
BuildRequires:  pkgconfig(libpcre2-8)
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  pkgconfig(mit-krb5)
BuildRequires:  scitokens-cpp-devel
BuildRequires:  systemd-rpm-macros
%ifarch x86_64
%if 0%{?fedora}
BuildRequires:  pkgconfig(libcpuid)
%endif
%endif
# These are loaded at run time, so rpm does not find them by itself.
Requires:       libcrypto.so.3()(64bit)
Requires:       libssl.so.3()(64bit)
Requires:       libsystemd.so.0()(64bit)
Recommends:     libkrb5.so.3()(64bit)
Recommends:     libSciTokens.so.0()(64bit)
Recommends:     /usr/bin/curl
Recommends:     e2fsprogs
Requires(pre):  shadow-utils
%{?systemd_ordering}

%description
The agent takes the place of condor_master, condor_startd and condor_starter
on a worker. It advertises the processor and its topology, gives each job
CPUs that share caches and memory, and holds the job to them. Running jobs
outlive a restart or an upgrade.

It can be installed beside HTCondor, and reads its configuration language.

%prep
%autosetup

%build
%if 0%{?rhel} == 9
. /opt/rh/gcc-toolset-14/enable
%endif
%cmake -DBUILD_TESTING=OFF
%cmake_build

%install
%cmake_install
install -D -p -m 0644 packaging/agent.conf %{buildroot}%{_sysconfdir}/%{name}/agent.conf

%check
%{buildroot}%{_bindir}/agent --dump-ad --config packaging/agent.conf --topology 'core:2 pu:2' | grep -x 'Cpus = 4'

%pre
# HTCondor's package uses the same account. Before 4.19, rpm does not read sysusers files.
getent group condor >/dev/null || groupadd --system condor
getent passwd condor >/dev/null ||
  useradd --system --gid condor --home-dir /var/lib/condor --shell /sbin/nologin \
    --comment "HTCondor daemons" condor

%post
%systemd_post %{name}.service
# The restart is done by the old package's %%postun, and that of 0.1.0 prepares nothing.
if [ $1 -ge 2 ] && [ -d /run/systemd/system ]; then
  %{_datadir}/%{name}/prepare-upgrade %{_bindir}/agent >/dev/null 2>&1 || :
fi

%preun
%systemd_preun %{name}.service
# Those of 'agent run', and of a daemon that was started by hand.
if [ $1 -eq 0 ] && [ -d /run/systemd/system ]; then
  systemctl stop '%{name}-jobs-*.scope' || :
fi

%postun
if [ $1 -ge 1 ] && [ -d /run/systemd/system ] && %{_datadir}/%{name}/prepare-upgrade %{_bindir}/agent; then
  :
%systemd_postun_with_restart %{name}.service
fi

%files
%license LICENSE
%doc %{_docdir}/%{name}/
%dir %{_sysconfdir}/%{name}
%config(noreplace) %{_sysconfdir}/%{name}/agent.conf
%{_bindir}/agent
%{_unitdir}/%{name}.service
%{_sysusersdir}/%{name}.conf
%{_mandir}/man1/agent.1*
%{_mandir}/man5/agent.conf.5*
%{_datadir}/bash-completion/
%{_datadir}/zsh/
%{_datadir}/%{name}/
# The daemon makes these. Naming them lets an erase remove them.
%ghost %dir %attr(0755,root,root) %{_sharedstatedir}/%{name}
%ghost %dir %attr(0755,root,root) %{_sharedstatedir}/%{name}/execute
%ghost %dir %attr(0755,condor,condor) %{_sharedstatedir}/%{name}/spool
%ghost %attr(0644,condor,condor) %{_sharedstatedir}/%{name}/spool/agent-history
%ghost %attr(0644,condor,condor) %{_sharedstatedir}/%{name}/spool/agent-history.old
%ghost %attr(0644,condor,condor) %{_sharedstatedir}/%{name}/spool/.agent-run-
%ghost %dir %attr(0755,condor,condor) %{_localstatedir}/log/%{name}

%changelog
* Wed Dec 30 2026 startd-agent maintainers <maintainers@startd-agent.example> - 0.2.0-1
- New release; CHANGELOG.md says what it adds and changes

* Fri Dec 25 2026 startd-agent maintainers <maintainers@startd-agent.example> - 0.1.0-1
- First release
