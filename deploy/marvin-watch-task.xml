<?xml version="1.0"?>
<!-- Made by `marvin-watch service install`, which overwrites it. -->
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo>
    <Description>marvin-watch</Description>
  </RegistrationInfo>
  <Triggers>
    <!-- Every minute unless it is running: this starts it after a logon, and again whenever it ends. -->
    <TimeTrigger>
      <Repetition><Interval>PT1M</Interval></Repetition>
      <StartBoundary>2020-01-01T00:00:00</StartBoundary>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <!-- As the logged-on user, whose agent CLIs are signed in. No password is stored. -->
    <Principal id="User">
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <!-- By default a task stops on battery and after three days, and runs at low priority. -->
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <StartWhenAvailable>true</StartWhenAvailable>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="User">
    <!-- pythonw opens no window. A task can set neither variables nor a log, so this line of Python does. -->
    <Exec>
      <Command>"C:\Users\you\marvin-watch\.venv\Scripts\pythonw.exe"</Command>
      <Arguments>-P -c "import os, sys; os.environ.update({'PATH': 'C:\\Users\\you\\.local\\bin;C:\\Windows\\System32', 'MARVIN_WATCH_STATE': 'C:\\Users\\you\\AppData\\Local\\marvin-watch'}); sys.stdout = sys.stderr = open('C:\\Users\\you\\AppData\\Local\\marvin-watch\\projects\\my-project-0a1b2c3d\\service.log', 'a', encoding='utf-8'); from marvin_watch.cli.main import main; sys.exit(main(['watch', 'C:\\Users\\you\\my-project']))"</Arguments>
    </Exec>
  </Actions>
</Task>
