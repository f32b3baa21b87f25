BEGIN TRANSACTION;
CREATE TABLE fleet_alarms (
	id INTEGER NOT NULL, 
	unit_id INTEGER NOT NULL, 
	level TEXT NOT NULL, 
	channel TEXT NOT NULL, 
	indicator TEXT NOT NULL, 
	basis TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	raised_time DOUBLE NOT NULL, 
	raised_date TEXT, 
	cleared_time DOUBLE, 
	cleared_date TEXT, 
	acknowledged_at TEXT, 
	note TEXT NOT NULL, 
	CONSTRAINT pk_fleet_alarms PRIMARY KEY (id), 
	CONSTRAINT fk_fleet_alarms_unit_id FOREIGN KEY(unit_id) REFERENCES fleet_units (id)
);
INSERT INTO "fleet_alarms" VALUES(1,1,'warning','vibration','outer-race','finding','Confirmed fault on channel vibration: outer-race impacts at 88.1 Hz (order 3.57), 19 dB over the noise floor.',1781510400.0,'2026-06-15T08:00:00',NULL,NULL,'2027-01-08T07:30:15+00:00','Seen');
INSERT INTO "fleet_alarms" VALUES(2,1,'alarm','vibration','rms','limit','The RMS level on channel vibration is 0.194 g, and its alarm limit is 0.1 g.',1781510400.0,'2026-06-15T08:00:00',NULL,NULL,'2027-01-08T07:30:15+00:00','Seen');
CREATE TABLE fleet_corrections (
	id INTEGER NOT NULL, 
	measurement_id INTEGER NOT NULL, 
	label TEXT NOT NULL, 
	note TEXT NOT NULL, 
	recorded_at TEXT NOT NULL, 
	CONSTRAINT pk_fleet_corrections PRIMARY KEY (id), 
	CONSTRAINT fk_fleet_corrections_measurement_id FOREIGN KEY(measurement_id) REFERENCES fleet_measurements (id)
);
INSERT INTO "fleet_corrections" VALUES(1,4,'outer race','','2027-01-08T07:30:15+00:00');
CREATE TABLE fleet_findings (
	measurement_id INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	fault TEXT NOT NULL, 
	confidence TEXT NOT NULL, 
	channel TEXT NOT NULL, 
	frequency_hz DOUBLE, 
	shaft_order DOUBLE, 
	level_db DOUBLE, 
	amplitude DOUBLE, 
	amplitude_unit TEXT, 
	description TEXT NOT NULL, 
	CONSTRAINT pk_fleet_findings PRIMARY KEY (measurement_id, position), 
	CONSTRAINT fk_fleet_findings_measurement_id FOREIGN KEY(measurement_id) REFERENCES fleet_measurements (id)
);
INSERT INTO "fleet_findings" VALUES(2,0,'outer-race','confirmed','vibration',88.1006,3.58478,20.1154,0.101944,'g','outer-race impacts at 88.1 Hz (order 3.58), 20 dB over the noise floor');
INSERT INTO "fleet_findings" VALUES(3,0,'outer-race','confirmed','vibration',88.8082,3.59738,17.7566,0.13258,'g','outer-race impacts at 88.8 Hz (order 3.60), 18 dB over the noise floor');
INSERT INTO "fleet_findings" VALUES(4,0,'outer-race','confirmed','vibration',88.0594,3.57219,18.6787,0.17687,'g','outer-race impacts at 88.1 Hz (order 3.57), 19 dB over the noise floor');
CREATE TABLE fleet_measurements (
	id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	unit_id INTEGER, 
	time DOUBLE NOT NULL, 
	date TEXT, 
	file TEXT NOT NULL, 
	row_number INTEGER, 
	status TEXT, 
	reason TEXT NOT NULL, 
	rpm DOUBLE, 
	velocity_rms_mm_s DOUBLE, 
	iso_zone TEXT, 
	channels JSON NOT NULL, 
	CONSTRAINT pk_fleet_measurements PRIMARY KEY (id), 
	CONSTRAINT fk_fleet_measurements_unit_id FOREIGN KEY(unit_id) REFERENCES fleet_units (id), 
	CONSTRAINT uq_fleet_measurements_key UNIQUE ("key")
);
INSERT INTO "fleet_measurements" VALUES(1,'a6552b7c09ba2d48f940b29370b7a3c0',1,1767600000.0,'2026-01-05T08:00:00','pump-1-2026-01-05',NULL,'normal','No fault found.',1479.2539143558115,0.83123046959798963,'A','{"vibration":{"state":"running","reason":null,"physical_unit":"g","indicators":{"rms":0.0543657,"peak":0.21246,"crest_factor":3.90798,"kurtosis":2.95986,"velocity_rms_mm_s":0.83123,"0-500 Hz":0.0166498,"500-1000 Hz":0.00597166,"1000-2000 Hz":0.0263935,"2000-4000 Hz":0.0408699,"4000-8000 Hz":0.0166068,"1x":0.0174449,"2x":0.0104738,"3x":0.00792929,"outer-race":0.00315683,"inner-race":0.00194736,"rolling-element":0.00163348,"cage":0.00188607}}}');
INSERT INTO "fleet_measurements" VALUES(2,'28f560c3cebadebaaf106597a7daa519',1,1780300800.0,'2026-06-01T08:00:00','pump-1-2026-06-01',NULL,'fault','Confirmed: outer-race impacts at 88.1 Hz (order 3.58), 20 dB over the noise floor.',1474.5779414148983,0.79339209768914298,'A','{"vibration":{"state":"running","reason":null,"physical_unit":"g","indicators":{"rms":0.129536,"peak":1.24484,"crest_factor":9.61004,"kurtosis":14.9172,"velocity_rms_mm_s":0.793392,"0-500 Hz":0.0165604,"500-1000 Hz":0.0117524,"1000-2000 Hz":0.0634811,"2000-4000 Hz":0.10455,"4000-8000 Hz":0.0375047,"1x":0.016241,"2x":0.0118855,"3x":0.00805492,"outer-race":0.101944,"inner-race":0.00729889,"rolling-element":0.00605741,"cage":0.00914554}}}');
INSERT INTO "fleet_measurements" VALUES(3,'33fbc4b2f492c6ecc4a5e38f0f745558',1,1780905600.0,'2026-06-08T08:00:00','pump-1-2026-06-08',NULL,'fault','Confirmed: outer-race impacts at 88.8 Hz (order 3.60), 18 dB over the noise floor.',1481.2164625433179,0.88250195354812877,'A','{"vibration":{"state":"running","reason":null,"physical_unit":"g","indicators":{"rms":0.159447,"peak":1.4707,"crest_factor":9.22378,"kurtosis":14.2783,"velocity_rms_mm_s":0.882502,"0-500 Hz":0.0177888,"500-1000 Hz":0.0141448,"1000-2000 Hz":0.0774624,"2000-4000 Hz":0.129563,"4000-8000 Hz":0.0460409,"1x":0.0184938,"2x":0.0114679,"3x":0.0077936,"outer-race":0.13258,"inner-race":0.00767264,"rolling-element":0.0084057,"cage":0.0124353}}}');
INSERT INTO "fleet_measurements" VALUES(4,'eca4f6b445eed56bf77e725982ac26fd',1,1781510400.0,'2026-06-15T08:00:00','pump-1-2026-06-15',NULL,'fault','Confirmed: outer-race impacts at 88.1 Hz (order 3.57), 19 dB over the noise floor.',1479.0841544280088,0.8325414570187728,'A','{"vibration":{"state":"running","reason":null,"physical_unit":"g","indicators":{"rms":0.194069,"peak":2.00015,"crest_factor":10.3064,"kurtosis":18.6152,"velocity_rms_mm_s":0.832541,"0-500 Hz":0.0173219,"500-1000 Hz":0.0171012,"1000-2000 Hz":0.0944096,"2000-4000 Hz":0.158625,"4000-8000 Hz":0.054729,"1x":0.0171416,"2x":0.0121393,"3x":0.00801351,"outer-race":0.17687,"inner-race":0.00842067,"rolling-element":0.011129,"cage":0.0171884}}}');
CREATE TABLE fleet_monitors (
	unit_id INTEGER NOT NULL, 
	version INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	CONSTRAINT pk_fleet_monitors PRIMARY KEY (unit_id), 
	CONSTRAINT fk_fleet_monitors_unit_id FOREIGN KEY(unit_id) REFERENCES fleet_units (id)
);
INSERT INTO "fleet_monitors" VALUES(1,1,'{"evaluator":{"baselines":{"vibration":{"rms":{"speed_indices":[365,365,365],"log_values":[-2.0438,-1.836,-1.6395]},"velocity_rms_mm_s":{"speed_indices":[365,365,365],"log_values":[-0.2314,-0.125,-0.1833]},"outer-race":{"speed_indices":[365,365,365],"log_values":[-2.2833,-2.0206,-1.7323]},"inner-race":{"speed_indices":[365,365,365],"log_values":[-4.92,-4.8701,-4.7771]},"rolling-element":{"speed_indices":[365,365,365],"log_values":[-5.1065,-4.7788,-4.4982]},"cage":{"speed_indices":[365,365,365],"log_values":[-4.6945,-4.3872,-4.0635]},"1x":{"speed_indices":[365,365,365],"log_values":[-4.1202,-3.9903,-4.0662]},"2x":{"speed_indices":[365,365,365],"log_values":[-4.4324,-4.4682,-4.4113]}}},"physical_units":{"vibration":"g"},"running_channels":["vibration"],"alarmed_indicators":[["vibration","outer-race"]],"speed_index":365},"trackers":{"baseline/rms/vibration":{"latest":{"channel":"vibration","indicator":"rms","basis":"baseline","value":0.194069,"physical_unit":"g"},"latches":[{"recent":[0,0,0]},{"recent":[0,0,0]}],"severities":[0.0,0.0,0.0],"measurement_number":3},"baseline/velocity_rms_mm_s/vibration":{"latest":{"channel":"vibration","indicator":"velocity_rms_mm_s","basis":"baseline","value":0.832541,"physical_unit":"mm/s"},"latches":[{"recent":[0,0,0]},{"recent":[0,0,0]}],"severities":[0.0,0.0,0.0],"measurement_number":3},"iso/velocity_rms_mm_s/vibration":{"latest":{"channel":"vibration","indicator":"velocity_rms_mm_s","basis":"iso","value":0.832541,"physical_unit":"mm/s","thresholds":[2.8,4.5],"evidence":[-1,-1],"severity":0.1850091111111111},"latches":[{"recent":[-1,-1,-1]},{"recent":[-1,-1,-1]}],"severities":[0.17630933333333332,0.19611155555555557,0.1850091111111111],"measurement_number":3},"finding/outer-race/vibration":{"latest":{"channel":"vibration","indicator":"outer-race","basis":"finding","value":0.17687,"physical_unit":"g","evidence":[1,0],"severity":0.8588849642636859,"fault":"outer-race","detail":"Confirmed fault on channel vibration: outer-race impacts at 88.1 Hz (order 3.57), 19 dB over the noise floor"},"latches":[{"recent":[1,1,1],"episode":{"level":"warning","channel":"vibration","indicator":"outer-race","basis":"finding","reason":"Confirmed fault on channel vibration: outer-race impacts at 88.1 Hz (order 3.57), 19 dB over the noise floor.","raised":[1781510400.0,"2026-06-15T08:00:00"]}},{"recent":[1,0,0]}],"exceedances":[{"channel":"vibration","indicator":"outer-race","basis":"finding","value":0.17687,"physical_unit":"g","evidence":[1,0],"severity":0.8588849642636859,"fault":"outer-race","detail":"Confirmed fault on channel vibration: outer-race impacts at 88.1 Hz (order 3.57), 19 dB over the noise floor"},{"channel":"vibration","indicator":"outer-race","basis":"finding","value":0.101944,"physical_unit":"g","evidence":[1,1],"severity":1.0133745659318982,"fault":"outer-race","detail":"Confirmed fault on channel vibration: outer-race impacts at 88.1 Hz (order 3.58), 20 dB over the noise floor"}],"severities":[1.0133745659318982,0.7723781866094436,0.8588849642636859],"measurement_number":3},"finding/inner-race/vibration":{"latest":{"channel":"vibration","indicator":"inner-race","basis":"finding","value":0.00842067,"physical_unit":"g","evidence":[-1,-1]},"latches":[{"recent":[-1,-1,-1]},{"recent":[-1,-1,-1]}],"severities":[0.0,0.0,0.0],"measurement_number":3},"finding/rolling-element/vibration":{"latest":{"channel":"vibration","indicator":"rolling-element","basis":"finding","value":0.011129,"physical_unit":"g","evidence":[-1,-1]},"latches":[{"recent":[-1,-1,-1]},{"recent":[-1,-1,-1]}],"severities":[0.0,0.0,0.0],"measurement_number":3},"finding/cage/vibration":{"latest":{"channel":"vibration","indicator":"cage","basis":"finding","value":0.0171884,"physical_unit":"g","evidence":[-1,-1]},"latches":[{"recent":[-1,-1,-1]},{"recent":[-1,-1,-1]}],"severities":[0.0,0.0,0.0],"measurement_number":3},"finding/1x/vibration":{"latest":{"channel":"vibration","indicator":"1x","basis":"finding","value":0.0171416,"physical_unit":"g","evidence":[-1,-1]},"latches":[{"recent":[-1,-1,-1]},{"recent":[-1,-1,-1]}],"severities":[0.0,0.0,0.0],"measurement_number":3},"finding/2x/vibration":{"latest":{"channel":"vibration","indicator":"2x","basis":"finding","value":0.0121393,"physical_unit":"g","evidence":[-1,-1]},"latches":[{"recent":[-1,-1,-1]},{"recent":[-1,-1,-1]}],"severities":[0.0,0.0,0.0],"measurement_number":3},"limit/rms/vibration":{"latest":{"channel":"vibration","indicator":"rms","basis":"limit","value":0.194069,"physical_unit":"g","thresholds":[null,0.1],"evidence":[-1,1],"severity":1.9406899999999998},"latches":[{"recent":[-1,-1,-1]},{"recent":[1,1,1],"episode":{"level":"alarm","channel":"vibration","indicator":"rms","basis":"limit","reason":"The RMS level on channel vibration is 0.194 g, and its alarm limit is 0.1 g.","raised":[1781510400.0,"2026-06-15T08:00:00"]}}],"exceedances":[null,{"channel":"vibration","indicator":"rms","basis":"limit","value":0.194069,"physical_unit":"g","thresholds":[null,0.1],"evidence":[-1,1],"severity":1.9406899999999998}],"severities":[1.29536,1.59447,1.9406899999999998],"measurement_number":3}},"repair_time":[1767600000.0,"2026-01-05T08:00:00"],"time":[1781510400.0,"2026-06-15T08:00:00"],"measurement_count":3,"has_run":true}');
CREATE TABLE fleet_repairs (
	id INTEGER NOT NULL, 
	unit_id INTEGER NOT NULL, 
	time DOUBLE NOT NULL, 
	date TEXT, 
	note TEXT NOT NULL, 
	CONSTRAINT pk_fleet_repairs PRIMARY KEY (id), 
	CONSTRAINT fk_fleet_repairs_unit_id FOREIGN KEY(unit_id) REFERENCES fleet_units (id)
);
INSERT INTO "fleet_repairs" VALUES(1,1,1767600000.0,'2026-01-05T08:00:00','Aligned');
CREATE TABLE fleet_spectra (
	measurement_id INTEGER NOT NULL, 
	channel TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	max_hz DOUBLE NOT NULL, 
	physical_unit TEXT, 
	levels BLOB NOT NULL, 
	CONSTRAINT pk_fleet_spectra PRIMARY KEY (measurement_id, channel, kind), 
	CONSTRAINT fk_fleet_spectra_measurement_id FOREIGN KEY(measurement_id) REFERENCES fleet_measurements (id)
);
INSERT INTO "fleet_spectra" VALUES(4,'vibration','spectrum',308.0,'mm/s RMS',X'1DCF1DCF1DCF1DCF1DCF1DCF1DCF1DCF25CF20CFA9CF3AD00FD055CED7CEF1CF50D39FD043D1C4D0FCD07FD033CD87C43BC242CBD8CF96D10AD15ED088D1F7D014D014D0B6D0B4D134D28ED2C1D2C6D110D26ED2CBD09DD0A8D3B6D07FCDE1C92ACBE1CF51D115D2DBD146D277D1C6D100D1C8D14BD11AD172D199D179D194D119D2A6D133D21AD19DD1F3D16ED1E7CDA2CC49CEA9D3DED279D3C0D30FD324D237D215D4C9D21CD293D216D263D155D233D2C2D267D274D225D2D5D1DCD078CE39CE96D0A7D245D20DD363D23CD24BD3CCD2ACD22AD2FBD24AD30DD3B8D260D224D270D23FD2C0D25BD2E2D2C6D379D3A5D32BD3D6D392D4B8D2A5D295D244D279D26AD2A5D343D2CBD26FD331D2F9D102D28CD2E0D312D419D214D24ED35FD222D299D2B6D2CBD2BFD1C0D1D5D188D294D26AD286D260D2B9D256D358D4AFD2D8D2C5D247D24CD23AD26ED27BD21FD362D36AD307D3D1D1D4D0DBD375D3EED237D3E0D3EAD21CD2B8D1F1D19CD2FBD2A3D2F5D29FD258D252D26BD26ED2B0D2EFD40CD35CD3D2D231D4A4D2E6D23FD32ED3B3D323D374D313D36FD2B9D225D234D272D299D282D201D349D3E3D3A7D297D25DD27ED221D465D282D28CD4BCD2FDD225D3B4D230D31CD4FBD349D3CDD32ED313D401D3C0D291D4EBD2E0D241D3DAD338D328D49FD3ECD34BD315D3EDD3C5D35CD413D452D32FD4EDD2F0D200D38AD2DFD108D172D254D39DD2CFD262D301D45BD3E4D2A6D347D40ED318D3CAD3EED28ED2A4D34CD337D3BDD3BDD316D4D0D29AD2AFD280D209D35FD318D3EFD206D4E1D34CD32ED317D4E2D2AFD26FD320D4FDD3E6D299D2D5D2');
INSERT INTO "fleet_spectra" VALUES(4,'vibration','envelope',544.0,NULL,X'C8309443F93A7338E53DCD32E4417D43FD43473AC73A923D3543FA38DC425B415D43C7423843312F233C8442AA402246D7401645E643EE33CB3C3541B043B038413C1741AE38A43833442738284288443D38BB40BD3ADE420642C23AF5417E40423F1B35BA3E02372743753FC6407C35E242BB43AB43A844AA434F40DA3D393A5A432042B5406A3D1B40C63EEF43C23989403D330C41D844D742483CE139283E2342B344874DC3493948B846DB434144A13E6B41F93D45455C397E3E3B3CF144A944CE432B360444514355456138F63F1744623E19484838FE452244933A4A3942458A3E013C473EE94116358134B645AF3195414E4625351544213DE642F844B53F6B433940B93CB33A1141003C5B42343BCC42543ECC42E542AC44F341E0435F3E774595392B4225420E424E39BE3C42418442883CDA3E2E38163B37440D3FF038633F9B408D411848E14CD14BEC4878478B4210437936F33C7834364550377140BF43593A7244FD425130B4414D416044313C4F3CD042B93CF6479A371C45D740AD3C3344D442AD3E0E353B3F013EC0355C3C77457B36463F9546D84246449C3F2B45D44276272044FC3F163645402F428E3E4A42F93990449640E03F7841B1441644473DA0420049A03C4C3F7141A942B730FA363044C341F43E903EE33D5E448A3BFA3CEE3E4D413F422B41A3484E4CB34C5A490547A83E4540823C3836604511245B3385429B42A24154443842C8382E400A4135443D3C8F37934031402347FE4323406A43A43DBA41E03DB73FCF2B6B3CB63C493936407843A83C8E3ADD459B42363CAF39C244BD441133BF43DC3B6B40B6422F42F83E99438D3EBE43CF3CF0406A44502E9643EA3F2545194AFF468E408A42A4438F25E135BB44483D9140513ED828DC416E32FB4031411540CE40EF40B747C14A2C4DF448AF4376360C43202CC3406B443330C1381244A6400F45B843EF410A3D3E405140C84363418D3FB442A745034605403D42C343073FAD3EAB3FF241752FD439FD3C8A409140B740093B8D4431476E3EDC3F792D1E44BF45243A2440FE3C7E432F43DA4033427A443E41E130693F5840F642AE3B2745A444A647724A584AEF444D417E42313C80438C3648400930EF3DCD38A83E3D2F0543F43BDF34EB324D411444BD47114D7546E441F1420544E6352D41614126381F3D9043E540ED44C741BD3F25412040D1411943083BF9395C414643F0450E3895419442AE34672FA03F5840C42C5030C940453B1A386542413E33410547AD3C9841AF2D35423D45243BC537723DED44FB40314362446041BA3DCE31C33E5140DE3CB6411445DD45214779492A4C3A4622442C39653DD8409F3FCE3C292A6C3C523B3839DA35AA4329392C35A533DB43F545D44C6A479444454548453B4458384F4247408B370A3E7342A543E4444540');
CREATE TABLE fleet_units (
	id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	name TEXT NOT NULL, 
	has_dates BOOLEAN, 
	facts JSON NOT NULL, 
	remembered_facts JSON NOT NULL, 
	limits JSON NOT NULL, 
	status JSON, 
	CONSTRAINT pk_fleet_units PRIMARY KEY (id), 
	CONSTRAINT uq_fleet_units_key UNIQUE ("key")
);
INSERT INTO "fleet_units" VALUES(1,'pump-1','pump-1',1,'{"description":"Simulated"}','{"rpm":1480.0,"bearing":"bpfo=3.58478;bpfi=5.41522;bsf=2.35673;ftf=0.398309","machine_class":"group2-rigid","physical_unit":"g"}','[{"indicator":"rms","warning":null,"alarm":0.1,"channel":null}]','{"state":"alarm","reason":"The RMS level on channel vibration is 0.194 g, and its alarm limit is 0.1 g. Confirmed fault on channel vibration: outer-race impacts at 88.1 Hz (order 3.57), 19 dB over the noise floor.","severity":1.594,"fault":null,"channel":"vibration","indicator":"rms","time":[1781510400.0,"2026-06-15T08:00:00"],"time_to_limit":null,"file":"pump-1-2026-06-15","findings":[{"fault":"outer-race","confidence":"confirmed","channel":"vibration","frequency_hz":88.0594,"level_db":18.6787,"amplitude":0.17687,"amplitude_unit":"g","description":"outer-race impacts at 88.1 Hz (order 3.57), 19 dB over the noise floor","order":3.57219}],"measurement_count":4}');
CREATE TABLE fleet_verdicts (
	id INTEGER NOT NULL, 
	measurement_id INTEGER NOT NULL, 
	model_id TEXT, 
	status TEXT NOT NULL, 
	label TEXT, 
	decision TEXT, 
	novelty DOUBLE, 
	document JSON NOT NULL, 
	CONSTRAINT pk_fleet_verdicts PRIMARY KEY (id), 
	CONSTRAINT fk_fleet_verdicts_measurement_id FOREIGN KEY(measurement_id) REFERENCES fleet_measurements (id)
);
INSERT INTO "fleet_verdicts" VALUES(1,4,'0123456789ab','ok','outer',NULL,NULL,'{"file":"a.wav","status":"ok","label":"outer","probabilities":{"outer":1.0},"reason":"Why.","row":null,"novelty":null,"vote_share":null,"timeline":[],"decision":null,"unit":null,"time":null,"findings":[],"model_id":"0123456789ab","rpm":null,"fault_start_s":null}');
CREATE TABLE fleet_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT fleet_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "fleet_version" VALUES('0001');
CREATE INDEX ix_fleet_alarms_unit_id ON fleet_alarms (unit_id);
CREATE INDEX ix_fleet_measurements_time ON fleet_measurements (time);
CREATE INDEX ix_fleet_measurements_unit_id ON fleet_measurements (unit_id, time);
CREATE INDEX ix_fleet_repairs_unit_id ON fleet_repairs (unit_id);
CREATE INDEX ix_fleet_corrections_measurement_id ON fleet_corrections (measurement_id);
CREATE INDEX ix_fleet_verdicts_measurement_id ON fleet_verdicts (measurement_id);
COMMIT;